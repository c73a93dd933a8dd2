-- Accepts events. They are two lists: ["key"], and ["event"], each packed as EVENT.

-- accept_events takes the events of keys that are loaded and unchanged.
local function accept_events(keys, events)
  local merged, plain = 0, add_plain(keys, events)
  for i = 1, activities and plain or 0 do note(EVENT_ACCEPTED, keys[i], '', records[keys[i]]) end
  for i = plain + 1, #keys do
    local quiet, limit, delay, priority, mode, cause = unpack_at(EVENT, events[i])
    open(keys[i])
    if accept(quiet, limit, delay, priority, mode, cause) then merged = merged + 1 end
    close(keys[i])
    if activities then note(EVENT_ACCEPTED, keys[i], '', records[keys[i]]) end
  end
  meta.events, meta.merged = meta.events + #keys, meta.merged + merged
end
