-- Loads the groups that a script uses, and files them again at its end.
--
-- A record and a group each carry the meta.group_stamp under which they were counted. So to count
-- all keys afresh takes a new stamp, and then one visit to each record.

local keys, common, bulk, group, group_codec = use('keys'), use('common'), use('bulk'), use('group'), use('group_codec')

local BY_NAMESPACE, MAX_NAME_BYTES = 1, 253

-- touched lists the groups that get has returned, in order.
local groups = {touched = {}}

-- by_name has the same groups. packed has all that were read, and false for an idle one.
local by_name, packed = {}, {}

function groups.default_name(q, key)
  local name = q.meta.groups == BY_NAMESPACE and common.namespace(key) or ''
  return #name <= MAX_NAME_BYTES and name or ''
end

-- prefetch reads many groups at once.
function groups.prefetch(names)
  local missing, n = {}, 0
  for i = 1, #names do
    local name = names[i]
    if packed[name] == nil then
      n = n + 1
      packed[name], missing[n] = false, name
    end
  end
  if n == 0 then return end
  local found = redis.call('HMGET', keys.groups, unpack(missing))
  for i = 1, n do packed[missing[i]] = found[i] end
end

-- get returns a group as it is now, which the script may change.
function groups.get(q, name)
  local g = by_name[name]
  if g then return g end
  if packed[name] == nil then packed[name] = redis.call('HGET', keys.groups, name) end
  local has_condition
  g, has_condition = group_codec.decode(name, packed[name], q.meta.group_stamp)
  if has_condition then group.advance(g, q.meta, q.now) end
  q.has_groups, by_name[name], groups.touched[#groups.touched + 1] = true, g, g
  return g
end

-- refile is get, for a group that the sorted sets may not have as its record says.
function groups.refile(q, name)
  local g = groups.get(q, name)
  bulk.defer(keys.group_timers, name, false)
  bulk.defer(keys.group_states, name, false)
  g.state, g.wake = group.OPEN, 0
end

function groups.save(q)
  local stamp, kept, removed, n, m = q.meta.group_stamp, {}, {}, 0, 0
  for _, g in ipairs(groups.touched) do
    local name, idle, state, wake = g.name, group.is_idle(g), group.OPEN, 0
    if not idle then state, wake = group.filing(g, q.meta, q.now) end
    if state ~= g.state then
      g.state = state
      bulk.defer(keys.group_states, name, state ~= group.OPEN and state)
    end
    if wake ~= g.wake then
      g.wake = wake
      bulk.defer(keys.group_timers, name, wake ~= 0 and wake)
    end
    if wake ~= 0 then common.wake_by(q, wake) end

    local raw = not idle and group_codec.encode(g, stamp)
    if raw and raw ~= packed[name] then
      kept[n + 1], kept[n + 2], n = name, raw, n + 2
    elseif not raw and packed[name] then
      m = m + 1
      removed[m] = name
    end
  end
  bulk.put(q, keys.groups, kept, n)
  bulk.remove(q, keys.groups, removed, m)
  bulk.flush(q)
end

return groups
