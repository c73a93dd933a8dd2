-- Counts the keys that have no record.
--
-- Arguments  ["key"]
-- Result     the count

local missing = 0
for _, key in ipairs(texts()) do missing = missing + 1 - call('HEXISTS', RECORDS, key) end
put_number(missing)
return table.concat(result)
