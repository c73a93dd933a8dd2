-- Returns the spec in force. No arguments.
--
-- Result  revision "manifest" "uid" generation "cluster"; the wait for format 2

local call, keys, service = use('call'), use('keys'), use('service')

return call({}, function(q, _, output)
  local spec = redis.call('HMGET', keys.spec, 'manifest', 'uid', 'cluster')
  if not spec[1] then return 'NOQUEUE the queue has lost its spec' end
  output.number(q.meta.revision)
  output.text(spec[1])
  output.text(spec[2] or '')
  output.number(q.meta.generation)
  output.text(spec[3] or '')
  output.number(service.wait_left(q))
end)
