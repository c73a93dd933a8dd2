-- Holds the packed records that a script has read or written.

local keys = use('keys')

-- packed has them by key, and false for a key that has none.
local records = {packed = {}}

function records.load(wanted)
  if #wanted == 0 then return end
  local packed, found = records.packed, redis.call('HMGET', keys.records, unpack(wanted))
  for i = 1, #wanted do
    local key = wanted[i]
    if packed[key] == nil then packed[key] = found[i] end
  end
end

return records
