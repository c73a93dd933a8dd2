-- Has the scripts publish their activities for a while, and publishes a message with none.
-- A replay does no harm.
--
-- Arguments  for how long; the database's number, which channels do not heed
-- Result     nothing, or the error NOCHANNEL

local call, tail = use('call'), use('tail')

return call({}, function(q, input)
  q.meta.tail_until, q.meta.tail_db = q.now + input.number(), input.number()
  local published = tail.publish(q)
  if type(published) == 'table' then return 'NOCHANNEL ' .. published.err end
end)
