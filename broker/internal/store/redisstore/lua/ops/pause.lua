-- Pauses or resumes the queue. The spec has a copy, so that a pause outlasts the loss of meta.
--
-- Arguments  paused
-- Result     nothing

local call, keys = use('call'), use('keys')

return call({once = true}, function(q, input)
  q.meta.paused, q.hint = input.number(), true
  if q.meta.paused == 1 then redis.call('HSET', keys.spec, 'paused', 1) else redis.call('HDEL', keys.spec, 'paused') end
end)
