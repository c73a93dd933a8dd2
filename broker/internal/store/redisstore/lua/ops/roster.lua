-- Returns the roster of the queue's declared watches, after replacing it if it is the expected one.
--
-- Arguments  whether to replace it; and if so, the "old" roster, the "new" one, and whether to start a resync
-- Result     "roster"

local call, keys = use('call'), use('keys')

return call({once = true}, function(q, input, output)
  local roster = redis.call('HGET', keys.spec, 'roster') or ''
  if input.flag() and input.text() == roster then
    roster = input.text()
    redis.call('HSET', keys.spec, 'roster', roster)
    if input.flag() then use('progress').start_resync(q) end
  end
  output.text(roster)
end)
