-- Accepts the events of an exchange, and then leases up to wanted keys. Call bulk.flush first.

local keys, leasing = use('keys'), use('leasing')

return function(q, granted, wanted, event_keys, events, distinct)
  local meta, fairness = q.meta, q.meta.fair
  -- Fairness is skipped if all the keys are sure to be leased now.
  local nobody_waits = #event_keys <= wanted and meta.groups + meta.recounting == 0 and not leasing.has_limits(meta) and redis.call('EXISTS', keys.ready) == 0
  if nobody_waits then meta.fair = 0 end
  if nobody_waits and use('plain').add_and_start(q, granted, event_keys, events, distinct) > 0 then
    leasing.count(q, granted)
  else
    use('events')(q, event_keys, events, distinct)
    use('bulk').flush(q)
    leasing.grant(q, granted, wanted)
  end
  meta.fair = fairness
end
