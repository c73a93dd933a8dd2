-- Records that a broker serves the queue, or no longer does. REPORTS has, for each
-- broker, the time until which its report counts and then its workers.
--
-- Arguments  "broker"; ttl, or 0 to leave; "workers"
-- Result     the revision in force

local broker, ttl, workers = text(), number(), text()
if ttl == 0 then
  call('HDEL', REPORTS, broker)
else
  local joined = call('HSET', REPORTS, broker, pack('<I7', now + ttl) .. workers) == 1
  meta.served = now
  -- Brokers that died are cleared away by those that replace them.
  if joined then
    local all = call('HGETALL', REPORTS)
    for i = 1, #all, 2 do
      if unpack_at('<I7', all[i + 1]) <= now then call('HDEL', REPORTS, all[i]) end
    end
  end
end
put_number(meta.revision)
return finish()
