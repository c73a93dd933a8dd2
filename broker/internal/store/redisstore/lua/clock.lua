-- Defines now: Redis's time in microseconds. It is read once, so a script is one
-- instant.
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
