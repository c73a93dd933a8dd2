-- Deletes a queue that no broker serves. A replay finds it gone.
--
-- Arguments  if_empty
-- Result     whether the queue is gone

local call, keys, reports = use('call'), use('keys'), use('reports')

local MIN_ABANDONED = 3600e6

return call({may_be_missing = true}, function(q, input, output)
  -- Without meta, nothing says when the queue was last served, so the wait starts now.
  if q.meta.served == 0 and redis.call('EXISTS', keys.records) == 1 then q.meta.served, q.meta.served_new = q.now, q.now end
  local abandoned = q.meta.served + math.max(q.meta.parked_ttl, MIN_ABANDONED) <= q.now
  local empty = input.flag() and redis.call('EXISTS', keys.ready, keys.backlog, keys.waiting, keys.leased, keys.parked) == 0
  -- With those sets empty, every record should be that of an absent key in timers. Any more records mean that a
  -- set is lost.
  empty = empty and redis.call('HLEN', keys.records) <= redis.call('ZCARD', keys.timers)
  local gone = #reports.live(q) == 0 and (abandoned or empty)
  if gone then redis.call('UNLINK', unpack(KEYS)) end
  output.flag(gone)
end)
