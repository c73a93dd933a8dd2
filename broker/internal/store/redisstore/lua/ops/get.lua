-- Returns one record.
--
-- Arguments  "key"
-- Result     its "record" and its "entry" of interrupts.lua, each of which may be empty

local call, keys = use('call'), use('keys')

return call({}, function(_, input, output)
  local key = input.text()
  output.text(redis.call('HGET', keys.records, key) or '')
  output.text(redis.call('HGET', keys.interrupts, key) or '')
end)
