-- Records that a broker serves the queue, or no longer does.
--
-- Arguments  "broker"; ttl, or 0 to leave; "workers"; its "cluster", if it has named one;
--            the served times last seen
-- Result     the revision in force; the served times, unless the broker leaves

local call, keys, reports, service = use('call'), use('keys'), use('reports'), use('service')

return call({once = true}, function(q, input, output)
  local broker, ttl, workers, cluster = input.text(), input.number(), input.text(), input.text()
  local owner = redis.call('HGET', keys.spec, 'cluster')
  if owner and cluster ~= '' and owner ~= cluster then return 'OTHERCLUSTER the queue belongs to another cluster' end
  if ttl ~= 0 and redis.call('HEXISTS', keys.spec, 'manifest') == 0 then return 'NOQUEUE the queue has lost its spec' end
  -- After a loss of data, a broker that knows no cluster may have put the spec back first.
  if not owner and cluster ~= '' then redis.call('HSET', keys.spec, 'cluster', cluster) end

  output.number(q.meta.revision)
  if ttl == 0 then
    redis.call('HDEL', keys.reports, broker)
  else
    reports.put(q, broker, ttl, workers)
    service.serve(q, input.number(), input.number())
    service.put(q, output)
  end
end)
