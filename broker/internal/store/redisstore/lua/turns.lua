-- Fairness, under which a ready key's place is its round. The hash has the round that each band is
-- in, under "band", and the last one that each of its namespaces or groups has a key in, under
-- "band/name". Each is a TALLY, which also counts the keys that it is kept for.

local keys, common = use('keys'), use('common')

local TALLY, BY_GROUP = '<I6I4', 2

local turns = {}

-- by_band has the tally of each band, whose names are the tallies within it. loaded lists them all.
local by_band, loaded = {}, {}

local function add_tally(field, raw)
  local tally = {field = field, round = 0, keys = 0}
  if raw then tally.round, tally.keys = struct.unpack(TALLY, raw) end
  loaded[#loaded + 1] = tally
  return tally
end

local function band_tally(q, band)
  local tally = by_band[band]
  if not tally then
    tally = add_tally(band, redis.call('HGET', keys.turns, band))
    q.has_turns, tally.names, tally.prefix, by_band[band] = true, {}, band .. '/', tally
  end
  return tally
end

local function name_tally(current, name)
  local field = current.prefix .. name
  current.names[name] = add_tally(field, redis.call('HGET', keys.turns, field))
  return current.names[name]
end

-- name_of returns who takes a key's turns under a kind of fairness.
function turns.name_of(fairness, key, group) return fairness == BY_GROUP and group or common.namespace(key) end

-- prefetch reads the tallies of many names in one band at once.
function turns.prefetch(q, band, names)
  local current, missing, fields, n = band_tally(q, band), {}, {}, 0
  local known = current.names
  for i = 1, #names do
    local name = names[i]
    if not known[name] then
      n = n + 1
      known[name], missing[n], fields[n] = true, name, current.prefix .. name
    end
  end
  if n == 0 then return end
  local found = redis.call('HMGET', keys.turns, unpack(fields))
  for i = 1, n do known[missing[i]] = add_tally(fields[i], found[i]) end
end

-- take returns the first round to come in which a name has no key.
function turns.take(q, band, name)
  local current = by_band[band] or band_tally(q, band)
  local last = current.names[name] or name_tally(current, name)
  if current.keys == 0 then current.round = q.meta.place end
  local round = (last.keys > 0 and last.round > current.round and last.round or current.round) + 1
  last.round, last.keys, current.keys = round, last.keys + 1, current.keys + 1
  return round
end

-- A count can be too low, if Redis has lost the hash.
function turns.leave(q, band, name, round, leased)
  local current = by_band[band] or band_tally(q, band)
  local last = current.names[name] or name_tally(current, name)
  if leased and round > current.round then current.round = round end
  if current.keys > 0 then current.keys = current.keys - 1 end
  if last.keys > 0 then last.keys = last.keys - 1 end
end

function turns.save()
  local kept, removed, n, m = {}, {}, 0, 0
  for i = 1, #loaded do
    local tally = loaded[i]
    if tally.keys > 0 then
      kept[n + 1], kept[n + 2], n = tally.field, struct.pack(TALLY, tally.round, tally.keys), n + 2
    else
      m = m + 1
      removed[m] = tally.field
    end
  end
  if n > 0 then redis.call('HSET', keys.turns, unpack(kept)) end
  if m > 0 then redis.call('HDEL', keys.turns, unpack(removed)) end
end

return turns
