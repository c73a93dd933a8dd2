-- Accepts events. The arguments are ["key"]; ["event"], which event_codec.lua reads, with false for an event
-- that equals the one before it; and how many of the first keys are all different. Call bulk.flush first.

local records, plain = use('records'), use('plain')

local function accept(q, key, event)
  local index = use('index')
  local quiet, limit, delay, priority, mode, cause, group, interrupts = use('event_codec')(event)
  local r = index.open(q, key)
  r.group = group or r.group
  if use('life').accept(r, q.now, quiet, limit, delay, priority, mode, cause) then q.meta.merged = q.meta.merged + 1 end
  if interrupts and r.token ~= 0 then use('interrupts').supersede(q, key, r) end
  index.close(q)
end

return function(q, event_keys, events, distinct)
  local tail, done = q.meta.tail_until > q.now and use('tail'), plain.add(q, event_keys, events, distinct)
  q.meta.events = q.meta.events + #event_keys
  if done == #event_keys and not tail then return end
  records.load(event_keys, tail and 0 or done)
  local event
  for i = 1, #event_keys do
    event = events[i] or event
    if i > done then accept(q, event_keys[i], event) end
    if tail then tail.note(q, 'event', event_keys[i], '', records.packed[event_keys[i]]) end
  end
end
