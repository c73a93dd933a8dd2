-- Deals with a member of a sorted set that no record accounts for, as after the loss of the records.
-- The member still shows that its key was owed a run, and when.

local keys, bulk, life, bands, losses = use('keys'), use('bulk'), use('life'), use('bands'), use('losses')

local strays = {}

-- adopt removes the member, and gives the key's open record that run.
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
