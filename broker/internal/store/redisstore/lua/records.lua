-- Reads packed records, and holds those that the state machine has read or written.

local keys = use('keys')

-- packed has them by key, and false for a key that has none.
local records = {packed = {}}

-- read returns the stored records of the first n keys, in order. It holds none of them.
function records.read(wanted, n) return n > 0 and redis.call('HMGET', keys.records, unpack(wanted, 1, n)) or {} end

-- load holds the records of some keys. It skips as many of the first as it is told to.
function records.load(wanted, skipped)
  skipped = skipped or 0
  if #wanted == skipped then return end
  local packed, found = records.packed, redis.call('HMGET', keys.records, unpack(wanted, skipped + 1))
  for i = 1, #found do
    local key = wanted[skipped + i]
    if packed[key] == nil then packed[key] = found[i] end
  end
end

-- forget is for after a write that has gone past packed.
function records.forget()
  local packed = records.packed
  for key in pairs(packed) do packed[key] = nil end
end

return records
