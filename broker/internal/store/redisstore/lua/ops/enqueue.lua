-- Accepts events that came by Enqueue.
--
-- Arguments  reserve: how many more new keys must fit than these, or -1 to skip
--            the check; ["resource" "version"]; the events
-- Result     nothing, or the error FULL

local call, keys, records, accept_events, commit = use('call'), use('keys'), use('records'), use('events'), use('commit')

local function fits(q, reserve, event_keys)
  if reserve < 0 or redis.call('HLEN', keys.records) + reserve + #event_keys <= q.meta.max_keys then return true end
  local added = reserve
  records.load(event_keys)
  for _, raw in pairs(records.packed) do
    if not raw then added = added + 1 end
  end
  if added == 0 then return true end
  -- Absent keys that are kept a while do not count.
  for _, set in ipairs({keys.waiting, keys.ready, keys.backlog, keys.leased, keys.parked}) do added = added + redis.call('ZCARD', set) end
  return added <= q.meta.max_keys
end

return call({once = true}, function(q, input)
  local reserve, versions, event_keys, events, distinct = input.number(), input.list(), input.list(), input.list(), input.number()
  if not fits(q, reserve, event_keys) then return 'FULL ' .. q.meta.max_keys end
  if versions[1] then use('versions').raise(versions) end
  accept_events(q, event_keys, events, distinct)
  commit(q)
end)
