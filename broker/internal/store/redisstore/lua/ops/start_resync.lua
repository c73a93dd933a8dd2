-- Starts a resync. No arguments, and no result.

local call, progress = use('call'), use('progress')

return call({once = true}, function(q) progress.start_resync(q) end)
