-- Fairness, under which a ready key's position is its round. In the hash turns, the field "band" has the band's
-- current round, and "band/name" has the last round in which that namespace or group has a key. Each value is a
-- TALLY: the round, and the number of ready keys that it applies to.

local keys, common = use('keys'), use('common')

local TALLY, BY_GROUP = '<I6I4', 2

local turns = {}

-- by_band has the tally of each band. Within it, rounds and counts have those of its names, by name, and
-- names and fields list the ones that were read.
local by_band = {}

local function band_tally(q, band)
  local tally = by_band[band]
  if tally then return tally end
  tally = {round = 0, keys = 0, rounds = {}, counts = {}, names = {}, fields = {}}
  local raw = redis.call('HGET', keys.turns, band)
  if raw then tally.round, tally.keys = struct.unpack(TALLY, raw) end
  q.has_turns, by_band[band] = true, tally
  return tally
end

-- load returns a band's tally, with those of the first n names in it.
local function load(q, band, wanted, n)
  local tally, prefix, unpack_tally = band_tally(q, band), band .. '/', struct.unpack
  local rounds, counts, names, fields = tally.rounds, tally.counts, tally.names, tally.fields
  local before = #names
  local last = before
  for i = 1, n do
    local name = wanted[i]
    if not counts[name] then
      last = last + 1
      counts[name], names[last], fields[last] = 0, name, prefix .. name
    end
  end
  if last == before then return tally end
  local found = redis.call('HMGET', keys.turns, unpack(fields, before + 1))
  for i = 1, #found do
    if found[i] then
      local name = names[before + i]
      rounds[name], counts[name] = unpack_tally(TALLY, found[i])
    end
  end
  return tally
end

-- name_of returns the namespace or group whose turns a key uses.
function turns.name_of(fairness, key, group) return fairness == BY_GROUP and group or common.namespace(key) end

-- take_all assigns a key to each of the first n names, in the first future round in which that name has no key
-- yet. It returns those rounds.
function turns.take_all(q, band, names, n)
  local tally, highest = load(q, band, names, n), q.meta.place
  if tally.keys == 0 then tally.round = highest end
  local current, rounds, counts, taken = tally.round, tally.rounds, tally.counts, {}
  for i = 1, n do
    local name = names[i]
    local count, round = counts[name], rounds[name]
    round = (count > 0 and round > current and round or current) + 1
    taken[i], rounds[name], counts[name] = round, round, count + 1
    if round > highest then highest = round end
  end
  tally.keys, q.meta.place = tally.keys + n, highest
  return taken
end

-- leave_all takes n keys out of their rounds. A count can be too low, if Redis has lost the hash.
function turns.leave_all(q, band, names, rounds, n, leased)
  local tally = load(q, band, names, n)
  local counts = tally.counts
  for i = 1, n do
    local name = names[i]
    local count = counts[name]
    if count > 0 then counts[name] = count - 1 end
  end
  if leased then tally.round = math.max(tally.round, unpack(rounds, 1, n)) end
  tally.keys = math.max(0, tally.keys - n)
end

function turns.save()
  local kept, removed, n, m, pack = {}, {}, 0, 0, struct.pack
  for band, tally in pairs(by_band) do
    if tally.keys > 0 then kept[n + 1], kept[n + 2], n = band, pack(TALLY, tally.round, tally.keys), n + 2 else removed[m + 1], m = band, m + 1 end
    local rounds, counts, names, fields = tally.rounds, tally.counts, tally.names, tally.fields
    for i = 1, #names do
      local name = names[i]
      local count = counts[name]
      if count > 0 then kept[n + 1], kept[n + 2], n = fields[i], pack(TALLY, rounds[name], count), n + 2 else removed[m + 1], m = fields[i], m + 1 end
    end
  end
  if n > 0 then redis.call('HSET', keys.turns, unpack(kept)) end
  if m > 0 then redis.call('HDEL', keys.turns, unpack(removed)) end
end

return turns
