-- Drops up to BATCH_SIZE keys that are not leased. No arguments.
--
-- Result  how many

local call, keys, common, bulk, records, codec = use('call'), use('keys'), use('common'), use('bulk'), use('records'), use('codec')
local index, life, tick, commit = use('index'), use('life'), use('tick'), use('commit')

return call({once = true}, function(q, _, output)
  if q.meta.wake ~= 0 and q.meta.wake <= q.now then tick(q) end
  local dropping = {}
  for _, set in ipairs({keys.backlog, keys.ready, keys.waiting, keys.parked}) do
    for _, member in ipairs(#dropping < common.BATCH_SIZE and redis.call('ZRANGE', set, 0, common.BATCH_SIZE - #dropping - 1) or {}) do
      dropping[#dropping + 1] = set == keys.backlog and codec.backlog_key(member) or member
      -- Remove the member explicitly, in case its record is lost.
      bulk.defer(set, member, false)
    end
  end
  records.load(dropping)
  for _, key in ipairs(dropping) do
    life.drop(index.open(q, key))
    index.close(q)
  end
  commit(q)
  output.number(#dropping)
end)
