-- Handles a member of a sorted set that has no matching record, as after Redis has lost the records. The member
-- still shows that its key needed a run, and when.

local keys, bulk, life, bands, losses = use('keys'), use('bulk'), use('life'), use('bands'), use('losses')

local strays = {}

-- adopt removes the member, and schedules that run in the key's open record.
function strays.adopt(q, r, set, member, score)
  bulk.defer(set, member, false)
  losses.note(q, 'records', 1)
  local delay = (set == keys.waiting or set == keys.timers) and math.max(0, score - q.now) or 0
  local priority = set == keys.ready and score > 0 and bands.priority_at(score) or 0
  life.accept(r, q.now, 0, 0, delay, priority, life.BYPASS, r.cause)
  if set == keys.leased and r.token == 0 then
    -- Its worker may go on until the lease would have ended.
    r.ready, r.not_before, r.read_live = false, math.max(r.not_before, score), true
  end
end

return strays
