-- Accepts events. They are two lists: ["key"], and ["event"], each packed as EVENT.

-- accept_events takes the events of keys that are loaded and unchanged.
local function accept_events(keys, events)
  local merged = 0
  for i = add_plain(keys, events) + 1, #keys do
    local quiet, limit, delay, priority, mode, cause = unpack_at(EVENT, events[i])
    open(keys[i])
    if accept(quiet, limit, delay, priority, mode, cause) then merged = merged + 1 end
    close(keys[i])
  end
  meta.events, meta.merged = meta.events + #keys, meta.merged + merged
end
