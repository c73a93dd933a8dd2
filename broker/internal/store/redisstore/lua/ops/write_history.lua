-- Replaces the history of some keys.
--
-- Arguments  how many more runs were skipped; ["key"]; the [revision] that each is expected to have;
--            their new ["entry"], [heat] and [until] when they loop; the most that all entries may take
-- Result     ["key"] of those that had another revision

local call, history = use('call'), use('history')

return call({once = true}, function(q, input, output)
  local meta, skipped = q.meta, input.number()
  if skipped > 0 then meta.history_skipped, meta.history_skipped_at = meta.history_skipped + skipped, q.now end
  output.list(history.write(q, input.list(), input.list(), input.list(), input.list(), input.list(), input.number()))
end)
