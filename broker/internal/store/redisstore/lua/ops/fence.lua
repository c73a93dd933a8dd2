-- Is sent under the number of a call whose result never came. If that call has run,
-- lane.lua has already returned its result. If not, this makes sure that it never will.
--
-- Result  that call's, or nothing

return finish()
