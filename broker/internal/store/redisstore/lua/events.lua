-- Accepts events. They are two lists: ["key"], and ["event"], which event_codec.lua reads.
-- The keys must be loaded, and nothing may be waiting for a flush.

local records, plain, unpack_event = use('records'), use('plain'), use('event_codec')

local function accept(q, key, event)
  local index = use('index')
  local quiet, limit, delay, priority, mode, cause, group, interrupts = unpack_event(event)
  local r = index.open(q, key)
  r.group = group or r.group
  if use('life').accept(r, q.now, quiet, limit, delay, priority, mode, cause) then q.meta.merged = q.meta.merged + 1 end
  if interrupts and r.token ~= 0 then use('interrupts').supersede(q, key, r) end
  index.close(q)
end

return function(q, event_keys, events)
  local tail, done = q.meta.tail_until > q.now and use('tail'), plain.add(q, event_keys, events)
  for i = tail and 1 or done + 1, #event_keys do
    if i > done then accept(q, event_keys[i], events[i]) end
    if tail then tail.note(q, 'event', event_keys[i], '', records.packed[event_keys[i]]) end
  end
  q.meta.events = q.meta.events + #event_keys
end
