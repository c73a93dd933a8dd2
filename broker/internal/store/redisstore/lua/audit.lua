-- Detects that one of a queue's Redis keys is lost, and starts the repair. It reads only their sizes.
--
-- Every write updates a count of entries in meta (see bulk.lua). So a loss shows as a difference between that
-- count and the real sizes, however many writes follow it.

local keys, service = use('keys'), use('service')

local function size(set) return redis.call('ZCARD', set) end

local function check_keys(q)
  local meta, records, timers = q.meta, redis.call('HLEN', keys.records), size(keys.timers)
  local filed = size(keys.ready) + size(keys.backlog) + size(keys.waiting) + size(keys.leased) + size(keys.parked)
  -- Brokers of the first release keep no count. All that is known then is that each record is
  -- in one of the five sets, or among the timers.
  local counted = service.wait_left(q) == 0 and meta.entries_known == 1
  local damaged = counted and meta.entries ~= records + filed + timers
  damaged = damaged or (meta.repairing == 0 and (records < filed or records > filed + timers))
  -- The loss is noted under a general name here. The repair will name the lost Redis key, unless renewals and
  -- outcomes have restored all of its entries by then.
  if damaged then use('losses').note(q, 'entries', 1) end
  meta.entries, meta.entries_known = records + filed + timers, service.wait_left(q) == 0 and 1 or 0
  return damaged
end

local function check_groups(q)
  local meta, found = q.meta, redis.call('HLEN', keys.groups)
  local missing = meta.group_entries - found - size(keys.group_timers) - size(keys.group_states)
  if missing == 0 then return false end
  use('losses').note(q, 'groups', math.max(1, missing))
  -- The two sets may name groups that are gone. The repair files the others again.
  redis.call('UNLINK', keys.group_timers, keys.group_states)
  meta.group_entries = found
  return true
end

-- Without the read versions a run could read a cache from before its event. Dropping the checkpoints
-- makes the brokers list again, which raises the versions and resyncs.
local function check_versions(q)
  local meta, found = q.meta, redis.call('HLEN', keys.versions)
  if found < meta.versions_seen and service.wait_left(q) == 0 then
    use('losses').note(q, 'versions', meta.versions_seen - found)
    redis.call('UNLINK', keys.checkpoints)
    meta.read_live_until = q.now + meta.lease_ttl
  end
  meta.versions_seen = found
end

return function(q)
  local damaged = check_keys(q)
  if q.meta.groups ~= 0 and check_groups(q) or damaged then use('reindex').repair(q) end
  check_versions(q)
end
