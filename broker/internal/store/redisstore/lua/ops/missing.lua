-- Counts the keys that have no record.
--
-- Arguments  ["key"]
-- Result     the count

local call, keys = use('call'), use('keys')

return call({}, function(_, input, output)
  local missing = 0
  for _, key in ipairs(input.list()) do missing = missing + 1 - redis.call('HEXISTS', keys.records, key) end
  output.number(missing)
end)
