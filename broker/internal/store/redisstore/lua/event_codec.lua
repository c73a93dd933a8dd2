-- Unpacks an event, as wire.go packs it.

local HAS_GROUP, INTERRUPTS = 1, 2

-- It returns the event's quiet, max and delay, its priority and backoff, its cause, its group or
-- false, and whether it interrupts.
return function(raw)
  local quiet, limit, delay, priority, mode, flags, group, cause = struct.unpack('<I7I7I7bbBBc0I2c0', raw)
  return quiet, limit, delay, priority, mode, cause, flags % 2 == HAS_GROUP and group, flags >= INTERRUPTS
end
