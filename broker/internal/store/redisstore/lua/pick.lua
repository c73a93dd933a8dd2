-- Picks the offered keys that are next in turn. The ready set must be
-- flushed first, and is then read a band at a time, as far as needed.

local keys, records, bands = use('keys'), use('records'), use('bands')

local OLDEST_EVERY = 10

-- nth_band returns the ith band that has keys. found caches the bands in order, each with the keys that were
-- read from it and how many of them were taken.
local function nth_band(found, i)
  if not found[i] and not found.all then
    local id = bands.first_from(i > 1 and found[i - 1].id + 1 or 0)
    if id then found[i] = {id = id, keys = {}, taken = 0} else found.all = true end
  end
  return found[i]
end

local function read(b, count) return redis.call('ZRANGE', keys.ready, b.id * bands.WIDTH, (b.id + 1) * bands.WIDTH - 1, 'BYSCORE', 'LIMIT', b.taken, count) end

-- head returns a band's first key that is not taken, reading ahead by count.
local function head(b, count)
  if b.taken == #b.keys and not b.ended then
    local more = read(b, count)
    records.load(more)
    if b.taken == 0 then
      b.keys = more
    else
      for i = 1, #more do b.keys[b.taken + i] = more[i] end
    end
    b.ended = #more < count
  end
  return b.keys[b.taken + 1]
end

-- best_band returns the first band that has a key or, if oldest is set, the one whose first key
-- has been ready longest. Up to wanted keys will be picked.
local function best_band(found, retries, oldest, wanted)
  local best, best_due, best_position
  local i, b = 1, nth_band(found, 1)
  while b do
    local key = (retries or not bands.is_retry(b.id)) and head(b, best and b.taken + 1 or wanted)
    if key and not oldest then return b end
    if key then
      local due, position = use('codec').ready_since(records.packed[key])
      if not best or due < best_due or (due == best_due and position < best_position) then best, best_due, best_position = b, due, position end
    end
    i = i + 1
    b = nth_band(found, i)
  end
  return best
end

-- The module returns up to wanted keys, of which up to retries are retries. leases is how many leases the queue
-- has granted so far, which decides when the oldest key goes first.
return function(wanted, retries, leases)
  local found = {}
  local only = nth_band(found, 1)
  if not only then return {} end
  if not bands.is_retry(only.id) and not nth_band(found, 2) then return read(only, wanted) end
  local picked = {}
  for i = 1, wanted do
    local b = best_band(found, retries > 0, (leases + i) % OLDEST_EVERY == 0, wanted - i + 1)
    if not b then break end
    b.taken = b.taken + 1
    picked[i], retries = b.keys[b.taken], retries - (bands.is_retry(b.id) and 1 or 0)
  end
  return picked
end
