-- Reads and accepts a list of events: ["key"], then for each key, packed as
-- EVENT, its quiet, max and delay, its priority and backoff, and its cause.

local EVENT = '<I7I7I7bbI2c0'

-- accept_events takes the events that follow keys in the arguments, except those
-- for whose index skip returns true. The keys must be loaded.
local function accept_events(keys, skip)
  local accepted, merged = 0, 0
  for i = 1, #keys do
    local quiet, limit, delay, priority, mode, cause
    quiet, limit, delay, priority, mode, cause, at = unpack_at(EVENT, args, at)
    if not (skip and skip(i)) then
      open(keys[i])
      if accept(quiet, limit, delay, priority, mode, cause) then merged = merged + 1 end
      close(keys[i])
      accepted = accepted + 1
    end
  end
  meta.events, meta.merged = meta.events + accepted, meta.merged + merged
end
