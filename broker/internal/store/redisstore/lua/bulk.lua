-- Writes to the hashes and sorted sets that hold something for each key or group, one command at a
-- time. It keeps count of their entries in meta, which is how the loss of one is noticed.

local keys = use('keys')

local bulk = {}

-- Redis stores a small hash or sorted set as a list, which it searches from the start for each member of a
-- command. Adding and removing one long member makes Redis convert it to its indexed encoding, which it keeps
-- until it is empty.
local SMALL_BATCH, LONG_MEMBER = 16, string.rep('\0', 65)

local function is_hash(key) return key == keys.records or key == keys.groups end

local function count(q, key, n)
  local counter = (key == keys.groups or key == keys.group_timers or key == keys.group_states) and 'group_entries' or 'entries'
  q.meta[counter] = q.meta[counter] + n
end

-- put takes n values: fields and values in turn, or scores and members. It returns how many entries are new.
function bulk.put(q, key, list, n)
  local added
  if n == 0 then
    return 0
  elseif n <= 2 * SMALL_BATCH then
    added = redis.call(is_hash(key) and 'HSET' or 'ZADD', key, unpack(list, 1, n))
  elseif is_hash(key) then
    added = redis.call('HSET', key, LONG_MEMBER, '', unpack(list, 1, n)) - redis.call('HDEL', key, LONG_MEMBER)
  else
    added = redis.call('ZADD', key, 0, LONG_MEMBER, unpack(list, 1, n)) - redis.call('ZREM', key, LONG_MEMBER)
  end
  count(q, key, added)
  return added
end

function bulk.remove(q, key, members, n)
  if n > 0 then count(q, key, -redis.call(is_hash(key) and 'HDEL' or 'ZREM', key, unpack(members, 1, n))) end
end

-- pending has, for each Redis key, the members' new values, and false to remove one.
local pending

-- defer buffers a change until flush. If a member is changed twice, the last change wins.
function bulk.defer(key, member, value)
  pending = pending or {}
  local members = pending[key]
  if members then members[member] = value else pending[key] = {[member] = value} end
end

function bulk.flush(q)
  if not pending then return end
  for key, members in pairs(pending) do
    -- A hash takes its field first, and a sorted set its score.
    local member_at = is_hash(key) and 1 or 2
    local kept, removed, n, m = {}, {}, 0, 0
    for member, value in pairs(members) do
      if value then
        kept[n + member_at], kept[n + 3 - member_at], n = member, value, n + 2
      else
        m = m + 1
        removed[m] = member
      end
    end
    bulk.put(q, key, kept, n)
    bulk.remove(q, key, removed, m)
  end
  pending = nil
end

return bulk
