-- Subtracts a step of the server's clock from the queue's time. The time never goes back past the last report,
-- so a broker that was suspended cannot undo time that the others have seen.
--
-- Arguments  the meta.clock_step that the broker has seen; the further step
-- Result     the step that this call has taken out

local call = use('call')

return call({may_be_missing = true}, function(q, input, output)
  local meta, seen, step = q.meta, input.number(), input.number()
  -- Another call may have come first.
  step = meta.clock_step == seen and meta.served == meta.served_new and math.min(step, q.now - meta.served) or 0
  if step ~= 0 then
    q.now, q.hint, meta.clock_step = q.now - step, true, meta.clock_step + step
    meta.served, meta.served_new = q.now, q.now
  end
  output.number(step)
end)
