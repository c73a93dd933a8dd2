-- Finds out whether a call ran, after its result never arrived. The broker sends it with that call's number. If
-- the call has run, call.lua returns its result. If not, this uses up the number, so the call can never run.
--
-- Result  that call's, or nothing

return use('call')({once = true, may_be_missing = true}, function() end)
