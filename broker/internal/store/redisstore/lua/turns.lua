-- Namespace fairness, under which a ready key's place is its round. TURNS has the
-- round that each band is in, under "band", and the last one that each of its
-- namespaces has a key in, under "band/namespace"; each with a count of its keys.

local tallies = {}

local function tally(field)
  local t = tallies[field]
  if not t then
    local raw = call('HGET', TURNS, field)
    t = {round = 0, keys = 0}
    if raw then t.round, t.keys = unpack_at('<I6I4', raw) end
    tallies[field] = t
  end
  return t
end

local function tallies_of(key, band)
  local slash = string.find(key, '/', 1, true)
  return tally(band), tally(band .. '/' .. (slash and string.sub(key, 1, slash - 1) or ''))
end

local function take_turn(key, band)
  local current, last = tallies_of(key, band)
  if current.keys == 0 then current.round = meta.place end
  last.round = max(current.round, last.keys > 0 and last.round or 0) + 1
  current.keys, last.keys = current.keys + 1, last.keys + 1
  return last.round
end

local function leave_turn(key, band, place, leased)
  local current, last = tallies_of(key, band)
  if leased and place > current.round then current.round = place end
  current.keys, last.keys = current.keys - 1, last.keys - 1
end

local function flush_turns()
  for field, t in pairs(tallies) do
    if t.keys > 0 then call('HSET', TURNS, field, pack('<I6I4', t.round, t.keys)) else call('HDEL', TURNS, field) end
  end
  tallies = {}
end
