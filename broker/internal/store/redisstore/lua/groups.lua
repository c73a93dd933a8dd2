-- Loads the groups that a script uses, and saves them at its end.
--
-- Each record and each group stores the meta.group_stamp under which it was counted. Counts with another stamp
-- are ignored. So recounting all keys takes only a new stamp, and then one visit to each record.

local keys, common, bulk, group, group_codec = use('keys'), use('common'), use('bulk'), use('group'), use('group_codec')

local BY_NAMESPACE, MAX_NAME_BYTES = 1, 253

-- touched lists the groups that get has returned, in order.
local groups = {touched = {}}

-- by_name has the same groups. packed has all that were read, and false for an idle one.
local by_name, packed = {}, {}

function groups.default_name(q, key) return groups.default_names(q, {key}, 1)[1] end

function groups.default_names(q, some_keys, n)
  local names = q.meta.groups == BY_NAMESPACE and common.namespaces(some_keys, n) or {}
  for i = 1, n do
    if not names[i] or #names[i] > MAX_NAME_BYTES then names[i] = '' end
  end
  return names
end

-- prefetch reads the first n of some groups at once.
function groups.prefetch(names, n)
  if n == 0 then return end
  local found = redis.call('HMGET', keys.groups, unpack(names, 1, n))
  for i = 1, n do packed[names[i]] = found[i] end
end

local function decode(q, name)
  local g, has_condition = group_codec.decode(name, packed[name], q.meta.group_stamp)
  if has_condition then group.advance(g, q.meta, q.now) end
  return g
end

-- get returns a group as it is now, which the script may change.
function groups.get(q, name)
  local g = by_name[name]
  if g then return g end
  if packed[name] == nil then packed[name] = redis.call('HGET', keys.groups, name) end
  g = decode(q, name)
  q.has_groups, by_name[name], groups.touched[#groups.touched + 1] = true, g, g
  return g
end

-- record_after returns a group's packed record after a change, or an empty string if the group is then idle. It
-- returns false if the change is refused, or if the sorted sets or the backlog may have to change too.
local function record_after(q, name, change, i)
  local g = decode(q, name)
  if g.state ~= group.OPEN or g.wake ~= 0 or group.has_backlog(g) or not change(g, i) then return false end
  if group.is_idle(g) then return '' end
  local state, wake = group.filing(g, q.meta, q.now)
  return state == group.OPEN and wake == 0 and group_codec.encode(g, q.meta.group_stamp)
end

-- change_each calls change(g, i) on the first n of the named groups, until it returns false, and returns how
-- many it has changed. Many groups have identical records, so the result is computed once for each distinct
-- record.
function groups.change_each(q, names, n, change)
  groups.prefetch(names, n)
  local results, kept, removed, kept_n, removed_n = {}, {}, {}, 0, 0
  for i = 1, n do
    local name = names[i]
    local before = packed[name]
    local after = not by_name[name] and results[before]
    if after == nil then
      after = record_after(q, name, change, i)
      results[before] = after
    end
    if after == '' then
      removed_n = removed_n + 1
      packed[name], removed[removed_n] = false, name
    elseif after then
      kept[kept_n + 1], kept[kept_n + 2], kept_n, packed[name] = name, after, kept_n + 2, after
    elseif not change(groups.get(q, name), i) then
      n = i - 1
      break
    end
  end
  bulk.put(q, keys.groups, kept, kept_n)
  bulk.remove(q, keys.groups, removed, removed_n)
  return n
end

-- refile loads a group and makes save rewrite its entries in the sorted sets, which may disagree with its
-- record.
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
