-- Deletes a queue that no broker serves. A replay finds it gone, so this needs no
-- lane.
--
-- Arguments  if_empty
-- Result     whether the queue is gone

local abandoned = meta.served + meta.parked_ttl <= now
local empty = number() == 1 and call('EXISTS', READY, WAITING, LEASED, PARKED) == 0
local gone = meta.format == 0 or (#live_reports() == 0 and (abandoned or empty))
if gone then call('UNLINK', unpack(KEYS)) end
put_bool(gone)
return table.concat(result)
