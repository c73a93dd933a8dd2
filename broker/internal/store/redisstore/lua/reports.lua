-- What each broker that serves the queue last reported: the time until which that counts, and then its workers.

local keys = use('keys')

local reports = {}

local function unpack_report(raw)
  local valid_until, i = struct.unpack('<I7', raw)
  return valid_until, string.sub(raw, i)
end

-- live returns the brokers and their workers, in turn.
function reports.live(q)
  local all, live = redis.call('HGETALL', keys.reports), {}
  for i = 1, #all, 2 do
    local valid_until, workers = unpack_report(all[i + 1])
    if valid_until > q.now then live[#live + 1], live[#live + 2] = all[i], workers end
  end
  return live
end

-- put stores a broker's report. A new broker's first report also deletes the expired ones of brokers that have
-- died.
function reports.put(q, broker, ttl, workers)
  if redis.call('HSET', keys.reports, broker, struct.pack('<I7', q.now + ttl) .. workers) == 0 then return end
  local all = redis.call('HGETALL', keys.reports)
  for i = 1, #all, 2 do
    if unpack_report(all[i + 1]) <= q.now then redis.call('HDEL', keys.reports, all[i]) end
  end
end

return reports
