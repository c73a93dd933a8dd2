-- Describes the queue. No arguments.
--
-- Result  the sizes of SETS, and of the records; the number of groups in each state but the open one;
--         since when the oldest first key of a band is ready; whether a retry is ready; the FIELDS of
--         meta; whether a reindex is under way; the wait for format 2; what losses.lua puts; the counts of history.lua

local call, keys, common, codec, bands = use('call'), use('keys'), use('common'), use('codec'), use('bands')

local SETS = {keys.waiting, keys.ready, keys.backlog, keys.leased, keys.parked}
local FIELDS = {
  'retrying', 'rate_bucket', 'retry_rate_bucket', 'paused', 'resync', 'clock_step',
  'events', 'merged', 'leases', 'acks', 'nacks', 'releases', 'expiries',
}
local LAST_GROUP_STATE = 3

return call({}, function(q, _, output)
  for _, set in ipairs(SETS) do output.number(redis.call('ZCARD', set)) end
  output.number(redis.call('HLEN', keys.records))
  for state = 1, LAST_GROUP_STATE do output.number(q.meta.groups == 0 and 0 or redis.call('ZCOUNT', keys.group_states, state, state)) end

  local oldest, retries, band, key = 0, false, bands.first_from(0)
  while band do
    oldest = common.earliest(oldest, (codec.ready_since(redis.call('HGET', keys.records, key))))
    retries = retries or bands.is_retry(band)
    band, key = bands.first_from(band + 1)
  end
  output.number(oldest)
  output.flag(retries)

  for _, field in ipairs(FIELDS) do output.number(q.meta[field]) end
  output.flag(q.meta.reindex ~= 0)
  output.number(use('service').wait_left(q))
  use('losses').put(q, output)
  use('history').put_counts(q, output)
end)
