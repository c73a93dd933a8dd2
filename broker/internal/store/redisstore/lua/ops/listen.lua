-- Makes the scripts publish their activities for a while, and publishes one empty message. Running it twice
-- does no harm.
--
-- Arguments  for how long; the database's number, since all databases share their channels
-- Result     nothing, or the error NOCHANNEL

local call, tail = use('call'), use('tail')

return call({}, function(q, input)
  q.meta.tail_until, q.meta.tail_db = q.now + input.number(), input.number()
  local published = tail.publish(q)
  if type(published) == 'table' then return 'NOCHANNEL ' .. published.err end
end)
