-- The few values and functions that most modules need.

local common = {BATCH_SIZE = 256}

-- earliest returns the earlier of two times, ignoring one that is not set.
function common.earliest(a, b)
  if a == 0 or (b ~= 0 and b < a) then return b end
  return a
end

-- wake_by notes that something needs attention at a time. Nothing does before meta.wake.
function common.wake_by(q, time)
  if q.meta.wake == 0 or time < q.meta.wake then q.meta.wake, q.hint = time, true end
end

-- namespace returns what precedes a key's first slash.
function common.namespace(key) return string.match(key, '^(.-)/') or '' end

return common
