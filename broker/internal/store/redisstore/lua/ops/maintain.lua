-- Checks that no part of the queue is lost, and takes a step of any reindex. Running it twice only takes
-- another step.
--
-- Arguments  if Redis is full, the least time between two truncations of the stored errors; otherwise 0
-- Result     whether a reindex is under way; the wait for format 2; what losses.lua puts;
--            the "suffix" of a hash that the broker has to read, if any; when the reindex started

local call, keys, audit, service, losses, commit = use('call'), use('keys'), use('audit'), use('service'), use('losses'), use('commit')

return call({}, function(q, input, output)
  local meta, errors_stay_cut = q.meta, input.number()
  audit(q)
  if meta.interrupt_mark ~= 0 then use('interrupts').forget_absent(q) end
  if errors_stay_cut > 0 and meta.reindex == 0 and q.now >= meta.errors_cut + errors_stay_cut and redis.call('EXISTS', keys.records) == 1 then
    meta.cutting_errors, meta.errors_cut = 1, q.now
    use('reindex').start(q)
  end
  local unread = meta.reindex ~= 0 and use('reindex').step(q)
  commit(q)

  output.flag(meta.reindex ~= 0)
  output.number(service.wait_left(q))
  losses.put(q, output)
  output.text(unread or '')
  output.number(meta.reindex_started)
end)
