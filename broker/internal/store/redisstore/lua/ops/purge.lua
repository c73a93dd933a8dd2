-- Drops up to BATCH_SIZE keys that are not leased. No arguments.
--
-- Result  how many

tick()
local keys = {}
for _, set in ipairs({READY, WAITING, PARKED}) do
  if #keys < BATCH_SIZE then
    for _, key in ipairs(call('ZRANGE', set, 0, BATCH_SIZE - #keys - 1)) do keys[#keys + 1] = key end
  end
end
load(keys)
for _, key in ipairs(keys) do
  open(key)
  drop()
  close(key)
end
put_number(#keys)
return commit()
