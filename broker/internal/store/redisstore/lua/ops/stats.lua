-- Describes the queue. No arguments.
--
-- Result  now; the sizes of WAITING, READY, LEASED, PARKED and RECORDS; since when
--         the oldest first key of a band is ready; whether a retry is ready; the
--         fields of meta below

put_number(now)
for _, set in ipairs({WAITING, READY, LEASED, PARKED}) do put_number(call('ZCARD', set)) end
put_number(call('HLEN', RECORDS))

local oldest, retries, id, key = 0, false, band_from(0)
while id do
  oldest = earliest(oldest, (ready_since(call('HGET', RECORDS, key))))
  retries = retries or id % 2 == 1
  id, key = band_from(id + 1)
end
put_number(oldest)
put_bool(retries)

for _, field in ipairs({
  'retrying', 'rate_bucket', 'retry_rate_bucket', 'paused', 'resync',
  'events', 'merged', 'leases', 'acks', 'nacks', 'releases', 'expiries',
}) do
  put_number(meta[field])
end
return table.concat(result)
