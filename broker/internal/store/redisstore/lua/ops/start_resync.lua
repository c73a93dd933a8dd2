-- Starts a resync. No arguments, and no result.

start_resync()
return finish()
