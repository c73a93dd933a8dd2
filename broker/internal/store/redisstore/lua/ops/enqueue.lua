-- Accepts events that came by Enqueue.
--
-- Arguments  reserve: how many more new keys must fit than these, or -1 to skip
--            the check; ["resource" "version"]; the events
-- Result     nothing, or the error FULL

local reserve, versions, keys, events = number(), texts(), texts(), texts()
load(keys)
if reserve >= 0 and call('HLEN', RECORDS) + reserve + #keys > meta.max_keys then
  local added = reserve
  for _, raw in pairs(records) do
    if not raw then added = added + 1 end
  end
  if added > 0 then
    -- Absent keys that are kept a while do not count.
    for _, set in ipairs({WAITING, READY, LEASED, PARKED}) do added = added + call('ZCARD', set) end
    if added > meta.max_keys then return redis.error_reply('FULL ' .. meta.max_keys) end
  end
end
raise_versions(versions)
accept_events(keys, events)
return commit()
