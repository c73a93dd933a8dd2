-- The few values and functions that most modules need.

local common = {BATCH_SIZE = 256}

-- earliest returns the earlier of two times, ignoring one that is not set.
function common.earliest(a, b)
  if a == 0 or (b ~= 0 and b < a) then return b end
  return a
end

-- wake_by records that something is due at a time. Nothing is due before meta.wake.
function common.wake_by(q, time)
  if q.meta.wake == 0 or time < q.meta.wake then q.meta.wake, q.hint = time, true end
end

-- A key's namespace is what precedes its first slash.
local NAMESPACE = '^([^/]*)/'

function common.namespace(key) return string.match(key, NAMESPACE) or '' end

-- namespaces is namespace for the first n of a list of keys.
function common.namespaces(list, n)
  local names, match = {}, string.match
  for i = 1, n do names[i] = match(list[i], NAMESPACE) or '' end
  return names
end

return common
