-- Is sent under the number of a call whose result never came. If that call has run, call.lua
-- returns its result. If not, this makes sure that it never will.
--
-- Result  that call's, or nothing

return use('call')({once = true, may_be_missing = true}, function() end)
