-- Advances up to BATCH_SIZE keys that are due, and as many groups. Call it once the time has reached meta.wake.

local keys, common, bulk, records, index = use('keys'), use('common'), use('bulk'), use('records'), use('index')

local WAKE_SETS = {keys.leased, keys.timers, keys.parked, keys.waiting}

local function due_in(q, set, limit) return redis.call('ZRANGE', set, '-inf', q.now, 'BYSCORE', 'LIMIT', 0, limit) end

local function first_score(set) return tonumber(redis.call('ZRANGE', set, 0, 0, 'WITHSCORES')[2] or 0) end

return function(q)
  bulk.flush(q)
  local due, found_in = {}, {}
  for _, set in ipairs(WAKE_SETS) do
    for _, key in ipairs(due_in(q, set, common.BATCH_SIZE - #due)) do due[#due + 1], found_in[#due + 1] = key, set end
  end
  records.load(due)
  for i, key in ipairs(due) do
    local r = index.open(q, key)
    if not index.was_filed(found_in[i], key) then use('strays').adopt(q, r, found_in[i], key, 0) end
    index.close(q)
  end
  if q.meta.groups ~= 0 then
    local groups, names = use('groups'), due_in(q, keys.group_timers, common.BATCH_SIZE)
    groups.prefetch(names, #names)
    for _, name in ipairs(names) do groups.refile(q, name) end
  end

  bulk.flush(q)
  local wake = q.meta.groups ~= 0 and first_score(keys.group_timers) or 0
  for _, set in ipairs(WAKE_SETS) do wake = common.earliest(wake, first_score(set)) end
  q.meta.wake = wake
end
