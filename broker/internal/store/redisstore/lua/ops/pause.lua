-- Pauses or resumes the queue.
--
-- Arguments  paused
-- Result     nothing

meta.paused, hint = number(), true
return finish()
