-- Grants leases, as far as the limits of the queue and of each key's group allow.

local keys, common, bulk, plain = use('keys'), use('common'), use('bulk'), use('plain')

local BATCH_SIZE = common.BATCH_SIZE

-- No key is leased while the groups' runs are being recounted, since their limits cannot be checked. The broker
-- asks again after this many microseconds.
local RECOUNT_PAUSE = 50e3

-- start leases one key. If the key's group can no longer start it, it goes to the backlog instead.
-- start returns whether it was leased, and whether as a retry.
local function start(q, granted, key)
  local index, life, n = use('index'), use('life'), #granted.keys + 1
  local r, token = index.open(q, key), granted.token_before + n
  if not index.was_filed(keys.ready, key) then
    use('strays').adopt(q, r, keys.ready, key, 0)
    index.close(q)
    return false
  end
  if r.stamp ~= 0 then
    local group, g = use('group'), use('groups').get(q, r.group)
    if group.allows(g, q.meta, q.now) == 0 then
      index.close(q, index.BACKLOGGED)
      return false
    end
    group.start(g, q.meta, q.now, token)
  end
  local holder = granted.holder_of(n)
  granted.keys[n], granted.records[n] = key, use('codec').encode(r)
  life.start(r, q.meta, q.now, token, holder)
  local raw = index.close(q)
  if q.meta.tail_until > q.now then use('tail').note(q, 'lease', key, holder, raw) end
  return true, index.was_retry()
end

local function start_next(q, granted, wanted, retries)
  local passed = 0
  while #granted.keys < wanted do
    if q.has_groups then use('backlog').refill(q) else bulk.flush(q) end
    local picked = use('pick')(math.min(wanted - #granted.keys + passed, BATCH_SIZE), retries - granted.retries, q.meta.leases + #granted.keys)
    local passed_before, done = passed, plain.start(q, granted, picked, wanted)
    use('records').load(picked, done)
    for i = done + 1, #picked do
      if #granted.keys == wanted then break end
      local started, as_retry = start(q, granted, picked[i])
      passed, granted.retries = passed + (started and 0 or 1), granted.retries + (as_retry and 1 or 0)
    end
    if passed >= BATCH_SIZE then granted.again_at = q.now end
    if #picked == 0 or passed >= BATCH_SIZE or (q.meta.groups == 0 and passed == passed_before) then return end
  end
end

local leasing = {}

-- none returns an empty list of leases. The nth lease goes to the holder whose index is the nth byte of
-- requesters. The list has the leased keys, the records that they had while ready, and again_at: when the
-- broker should ask again even if nothing else happens, or zero.
function leasing.none(q, holders, requesters)
  return {
    keys = {}, records = {}, retries = 0, again_at = 0, token_before = math.max(q.meta.token, q.now - 1),
    sole_holder = #holders == 1 and holders[1], holder_of = function(nth) return holders[string.byte(requesters, nth) + 1] end,
  }
end

function leasing.has_limits(meta) return meta.rate_step + meta.retry_rate_step + meta.max_in_flight + meta.retry_max_in_flight > 0 end

-- count notes the leases in the queue's counters.
function leasing.count(q, granted)
  local n = #granted.keys
  if n > 0 then q.meta.token, q.meta.leases = granted.token_before + n, q.meta.leases + n end
end

-- grant leases up to wanted keys.
function leasing.grant(q, granted, wanted)
  if wanted == 0 then return end
  if q.meta.recounting == 1 then
    granted.again_at = q.now + RECOUNT_PAUSE
    return
  end

  local limits = leasing.has_limits(q.meta) and use('limits')
  local all, retries = wanted, BATCH_SIZE + wanted
  if limits then all, retries = limits.allows(q) end
  start_next(q, granted, math.min(wanted, all), retries)
  leasing.count(q, granted)
  if limits then limits.spend(q, #granted.keys, granted.retries) end
end

return leasing
