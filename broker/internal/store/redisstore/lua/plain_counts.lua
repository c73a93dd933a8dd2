-- Counts the keys of plain.lua in their groups and turns.

local common, bands, format = use('common'), use('bands'), use('plain_codec')
local unpack_at, sub = struct.unpack, string.sub

local FAIR_BY_GROUP = 2

local counts = {}

local function turn_names(q, some_keys, group_names, n) return q.meta.fair == FAIR_BY_GROUP and group_names or common.namespaces(some_keys, n) end

-- new counts up to n new keys in their groups and turns. It returns how many it has counted, their groups and their rounds.
function counts.new(q, event_keys, events, n)
  local meta, unpack_event, groups = q.meta, use('event_codec'), q.meta.groups ~= 0 and use('groups')
  local names, band, named = groups and groups.default_names(q, event_keys, n), nil, false
  for i = 1, n do
    if events[i] then
      local quiet, limit, delay, priority, _, _, group = unpack_event(events[i])
      band, named = band or bands.of(priority, false), group
      if quiet + limit + delay > 0 or bands.of(priority, false) ~= band then
        n = i - 1
        break
      end
    end
    if named and groups then names[i] = named end
  end
  if groups then
    local group = use('group')
    n = groups.change_each(q, names, n, function(g)
      if not group.offers(g, meta, q.now, band) then return false end
      g.keys = g.keys + 1
      group.count_ready(g, band, false, 1)
      return true
    end)
  end
  return n, names, meta.fair ~= 0 and n > 0 and use('turns').take_all(q, band, turn_names(q, event_keys, names, n), n)
end

-- starts counts the starts of up to n keys in their groups and turns, and returns how many it has counted.
function counts.starts(q, stamp, picked, found, n, token_before)
  local meta, fair = q.meta, q.meta.fair
  local names, rounds, header, band = {}, {}, nil, nil
  local header_bytes, position, position_at, group_section, group_at = format.HEADER_BYTES, format.POSITION, format.READY_POSITION, format.GROUP, format.READY_REST
  for i = 1, n do
    local raw = found[i]
    local is_plain, counted_under = raw, 0
    if raw and sub(raw, 1, header_bytes) ~= header then
      header = sub(raw, 1, header_bytes)
      local _, priority = format.read_ready_header(header, fair, stamp)
      band = band or priority and bands.of(priority, false)
      is_plain = priority and bands.of(priority, false) == band
    end
    if is_plain and stamp ~= 0 then counted_under, names[i] = unpack_at(group_section, raw, group_at) end
    if not is_plain or counted_under ~= stamp then
      n = i - 1
      break
    end
    if fair ~= 0 then rounds[i] = unpack_at(position, raw, position_at) end
  end
  if stamp ~= 0 then
    local group = use('group')
    n = use('groups').change_each(q, names, n, function(g, i)
      if group.allows(g, meta, q.now) == 0 then return false end
      group.start(g, meta, q.now, token_before + i)
      group.count_ready(g, band, false, -1)
      g.leased = g.leased + 1
      return true
    end)
  end
  if fair ~= 0 and n > 0 then use('turns').leave_all(q, band, turn_names(q, picked, names, n), rounds, n, true) end
  return n
end

-- acks counts the acks of up to n keys in their groups, and returns how many it has counted.
function counts.acks(q, names, n)
  local group = use('group')
  return use('groups').change_each(q, names, n, function(g)
    if g.keys == 0 or g.leased == 0 then return false end
    group.succeed(g)
    g.keys, g.leased = g.keys - 1, g.leased - 1
    return true
  end)
end

return counts
