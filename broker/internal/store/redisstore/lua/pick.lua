-- Picks the ready keys to lease. READY must be flushed first, and is then read a
-- band at a time, as far as needed.

local OLDEST_EVERY = 10

-- bands has those found so far, in order, each with the keys read from it and how
-- many of them were taken.
local bands, all_found = {}, false

local function nth_band(i)
  if not bands[i] and not all_found then
    local id = band_from(i > 1 and bands[i - 1].id + 1 or 0)
    if id then bands[i] = {id = id, keys = {}, taken = 0} else all_found = true end
  end
  return bands[i]
end

-- head returns a band's first key that is not taken, reading ahead by count.
local function head(b, count)
  if b.taken == #b.keys and not b.ended then
    local keys = call('ZRANGE', READY, b.id * BAND_WIDTH, (b.id + 1) * BAND_WIDTH - 1, 'BYSCORE', 'LIMIT', b.taken, count)
    load(keys)
    if b.taken == 0 then
      b.keys = keys
    else
      for i = 1, #keys do b.keys[b.taken + i] = keys[i] end
    end
    b.ended = #keys < count
  end
  return b.keys[b.taken + 1]
end

-- pick takes the first key of the first band or, if oldest is set, of the band
-- whose first key has been ready longest. Up to wanted keys will be picked.
local function pick(retries, oldest, wanted)
  local best, best_due, best_place
  local i, b = 1, nth_band(1)
  while b do
    local key = (retries or b.id % 2 == 0) and head(b, best and b.taken + 1 or wanted)
    if key and not oldest then
      best = b
      break
    elseif key then
      local due, place = ready_since(records[key])
      if not best or due < best_due or (due == best_due and place < best_place) then best, best_due, best_place = b, due, place end
    end
    i = i + 1
    b = nth_band(i)
  end
  if not best then return nil end
  best.taken = best.taken + 1
  return best.keys[best.taken], best.id % 2 == 1
end

-- pick_all takes up to wanted keys, of which up to retries may be retries, for the
-- leases that follow so many others. It returns them, and how many are retries.
local function pick_all(wanted, retries, leases)
  local only = wanted > 0 and nth_band(1)
  if not only then return {}, 0 end
  if only.id % 2 == 0 and not nth_band(2) then
    head(only, wanted)
    return only.keys, 0
  end
  local keys, retried = {}, 0
  for i = 1, wanted do
    local key, retrying = pick(retried < retries, (leases + i) % OLDEST_EVERY == 0, wanted - i + 1)
    if not key then break end
    keys[i], retried = key, retried + (retrying and 1 or 0)
  end
  return keys, retried
end
