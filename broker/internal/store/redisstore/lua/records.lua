-- Reads packed records, and holds those that the state machine has read or written.

local keys = use('keys')

-- packed has them by key, and false for a key that has none.
local records = {packed = {}}

-- read returns the stored records of the first n keys, in order. It does not add them to packed.
function records.read(wanted, n) return n > 0 and redis.call('HMGET', keys.records, unpack(wanted, 1, n)) or {} end

-- load reads the records of some keys into packed. It ignores the first skipped keys.
function records.load(wanted, skipped)
  skipped = skipped or 0
  if #wanted == skipped then return end
  local packed, found = records.packed, redis.call('HMGET', keys.records, unpack(wanted, skipped + 1))
  for i = 1, #found do
    local key = wanted[skipped + i]
    if packed[key] == nil then packed[key] = found[i] end
  end
end

-- forget empties packed. Call it after writing records directly, which makes packed stale.
function records.forget()
  local packed = records.packed
  for key in pairs(packed) do packed[key] = nil end
end

return records
