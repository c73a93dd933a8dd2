-- Keeps the record of what Redis has lost of a queue, as Go's queue.Loss.

local keys = use('keys')

-- Missing entries count as the same loss until none has been found for this many microseconds.
local QUIET = 60e6

local losses = {}

local function stored_parts()
  local raw = redis.call('HGET', keys.spec, 'lost')
  return raw and cmsgpack.unpack(raw) or {}
end

-- note counts entries that a part of the queue was found to lack.
function losses.note(q, part, count)
  if count == 0 then return end
  q.lost = q.lost or {}
  q.lost[part] = (q.lost[part] or 0) + count
end

-- save stores what the script has noted. A loss of records also loses the keys' groups and causes, so it starts
-- a resync.
function losses.save(q)
  local meta, parts = q.meta, {}
  if meta.lost_at ~= 0 and q.now < meta.loss_found + QUIET then
    parts = stored_parts()
  else
    meta.losses, meta.lost_at = meta.losses + 1, q.now
  end
  if q.lost.records and not parts.records then
    use('progress').start_resync(q)
    redis.call('UNLINK', keys.turns)
  end
  for part, count in pairs(q.lost) do parts[part] = (parts[part] or 0) + count end
  redis.call('HSET', keys.spec, 'lost', cmsgpack.pack(parts))
  q.lost, q.hint, meta.loss_found = nil, true, q.now
end

-- put writes how many losses there have been, when the last was, and ["part" "count"] of that.
function losses.put(q, output)
  local list = {}
  for part, count in pairs(q.meta.losses > 0 and stored_parts() or {}) do list[#list + 1], list[#list + 2] = part, tostring(count) end
  output.number(q.meta.losses)
  output.number(q.meta.lost_at)
  output.list(list)
end

return losses
