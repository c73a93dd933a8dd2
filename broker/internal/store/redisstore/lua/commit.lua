-- Writes all that a script has done to records, groups and turns, and tells those who tail the queue.
-- Each module that has something to save has said so in q, so the others need not be loaded.

local keys, bulk = use('keys'), use('bulk')

return function(q)
  if q.has_groups then
    use('backlog').refill(q)
    use('groups').save(q)
  end
  bulk.flush(q)
  if q.has_turns then use('turns').save() end
  if q.lost then use('losses').save(q) end
  if q.has_activities then use('tail').publish(q) end
  q.hint = q.hint or (q.offered and redis.call('EXISTS', keys.ready) == 1)
end
