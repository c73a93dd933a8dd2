-- Shortcuts for the life of a plain key: it is new and offered at once, is leased, and is acked with
-- nothing to follow. Most keys live no other. Going from one packed record straight to the next
-- takes a fraction of the time of index.open and index.close; BenchmarkCycle compares the two.
--
-- Each shortcut handles the first of its keys, as far as they are plain, and returns how many those
-- are. Under fairness or with groups it also stops at a key of another band. It leaves exactly what the
-- state machine would. It writes at once, so nothing may be waiting for a flush.

local keys, common, bulk, records, bands = use('keys'), use('common'), use('bulk'), use('records'), use('bands')
local format = use('codec').plain
local pack, unpack_at, sub = struct.pack, struct.unpack, string.sub

local WAIT, FAIR_BY_GROUP = -1, 2

local plain = {}

local function stamp_of(q) return q.meta.groups == 0 and 0 or q.meta.group_stamp end

local function turn_names(q, some_keys, group_names, n) return q.meta.fair == FAIR_BY_GROUP and group_names or common.namespaces(some_keys, n) end

-- count_new counts up to n new keys in their groups and turns. It returns how many it has counted, their groups and their rounds.
local function count_new(q, event_keys, events, n)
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

-- add accepts events that have no timing, and whose keys have no record.
function plain.add(q, event_keys, events, distinct)
  local meta, stamp, found, n, names, rounds = q.meta, stamp_of(q), records.read(event_keys, distinct), 0, nil, nil
  while n < distinct and not found[n + 1] do n = n + 1 end
  if n > 0 and stamp + meta.fair ~= 0 then n, names, rounds = count_new(q, event_keys, events, n) end

  local unpack_event, ready, ready_in_group = use('event_codec'), format.READY, format.READY_IN_GROUP
  local fields, scores, at, place = {}, {}, 0, meta.place
  local before_place, cause, band_start
  for i = 1, n do
    if events[i] then
      local quiet, limit, delay, priority, mode
      quiet, limit, delay, priority, mode, cause = unpack_event(events[i])
      if quiet + limit + delay > 0 then break end
      before_place, band_start = format.before_place(mode ~= WAIT, priority, q.now, meta.fair, stamp), bands.of(priority, false) * bands.WIDTH
    end
    place = rounds and rounds[i] or place + 1
    local key, name = event_keys[i], names and names[i]
    at = at + 1
    fields[at], scores[at] = key, band_start + place
    at = at + 1
    fields[at], scores[at] = name and pack(ready_in_group, before_place, place, stamp, #name, name, cause) or pack(ready, before_place, place, cause), key
  end
  if at == 0 then return 0 end
  if not rounds then meta.place = place end
  bulk.put(q, keys.records, fields, at)
  bulk.put(q, keys.ready, scores, at)
  records.forget()
  q.offered = true
  return at / 2
end

-- count_starts counts the starts of up to n keys in their groups and turns, and returns how many it has counted.
local function count_starts(q, picked, found, n, token_before)
  local meta, stamp, fair = q.meta, stamp_of(q), q.meta.fair
  local names, rounds, header, band = {}, {}, nil, nil
  local header_bytes, place, place_at, group_section, group_at = format.HEADER_BYTES, format.PLACE, format.READY_PLACE, format.GROUP, format.READY_REST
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
    if fair ~= 0 then rounds[i] = unpack_at(place, raw, place_at) end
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

local function add_to_granted(granted, picked, found, n)
  local before = #granted.keys
  if before == 0 and n == #picked then
    granted.keys, granted.records = picked, found
    return
  end
  for i = 1, n do granted.keys[before + i], granted.records[before + i] = picked[i], found[i] end
end

-- start leases picked keys that are ready and nothing else, until granted has as many as are wanted.
function plain.start(q, granted, picked, wanted)
  local meta, now, stamp, before = q.meta, q.now, stamp_of(q), #granted.keys
  if meta.min_interval ~= 0 or #picked == 0 then return 0 end
  local n, token_before = math.min(#picked, wanted - before), granted.token_before + before
  local found = records.read(picked, n)
  if stamp + meta.fair ~= 0 then n = count_starts(q, picked, found, n, token_before) end

  local expires = use('terms').next_end(meta, now, now)
  local score, lease, lease_header, header_bytes, rest_at = string.format('%.0f', expires), format.LEASE, format.lease_header(stamp), format.HEADER_BYTES, format.READY_REST
  local fields, scores, at, sole_holder = {}, {}, 0, granted.sole_holder
  local header, events, priority, after_token_by_holder
  for i = 1, n do
    local raw = found[i]
    if not raw then break end
    if sub(raw, 1, header_bytes) ~= header then
      header, after_token_by_holder = sub(raw, 1, header_bytes), {}
      events, priority = format.read_ready_header(header, meta.fair, stamp)
      if not events then break end
    end
    local key, holder = picked[i], sole_holder or granted.holder_of(before + i)
    local after_token = after_token_by_holder[holder]
    if not after_token then
      after_token = format.after_token(now, expires, priority, events, holder)
      after_token_by_holder[holder] = after_token
    end
    at = at + 1
    fields[at], scores[at] = key, score
    at = at + 1
    fields[at], scores[at] = pack(lease, lease_header, token_before + i, after_token, #raw < rest_at and '' or sub(raw, rest_at)), key
  end
  n = at / 2
  if n == 0 then return 0 end
  bulk.put(q, keys.records, fields, at)
  bulk.put(q, keys.leased, scores, at)
  bulk.remove(q, keys.ready, picked, n)
  records.forget()
  common.wake_by(q, expires)
  add_to_granted(granted, picked, found, n)
  if meta.tail_until > now then
    for i = 1, n do use('tail').note(q, 'lease', picked[i], granted.holder_of(before + i), fields[2 * i]) end
  end
  return n
end

local function count_acks(q, names, n)
  local group = use('group')
  return use('groups').change_each(q, names, n, function(g)
    if g.keys == 0 or g.leased == 0 then return false end
    group.succeed(g)
    g.keys, g.leased = g.keys - 1, g.leased - 1
    return true
  end)
end

-- ack settles the first outcomes, which are bare acks of different keys, if those are leased and nothing else.
-- It notes their leases' ages in ran.
function plain.ack(q, acked, tokens, bare_acks, ran)
  if bare_acks == 0 then return 0 end
  local meta, now, stamp, found = q.meta, q.now, stamp_of(q), records.read(acked, bare_acks)
  local lease_start, lease_header, holder_at, holder_and_group = format.LEASE_START, format.lease_header(stamp), format.LEASE_HOLDER, format.HOLDER_AND_GROUP
  local names, n, term, age = {}, 0, nil, nil
  for i = 1, bare_acks do
    local raw = found[i]
    if not raw or #raw < holder_at then break end
    local header, token, after_token = unpack_at(lease_start, raw)
    if header ~= lease_header or token ~= tokens[i] then break end
    if after_token ~= term then
      local started, expires = format.read_term(after_token)
      if not started or expires <= now then break end
      term, age = after_token, now - started
    end
    if stamp ~= 0 then
      local _, counted_under, name = unpack_at(holder_and_group, raw, holder_at)
      if counted_under ~= stamp then break end
      names[i] = name
    end
    ran[i], n = age, i
  end
  if stamp ~= 0 then n = count_acks(q, names, n) end
  if n == 0 then return 0 end

  if meta.interrupt_mark ~= 0 then
    for i = 1, n do use('interrupts').settled(q, acked[i], tokens[i], false) end
  end
  if meta.tail_until > now then
    for i = 1, n do use('tail').note(q, 'ack', acked[i], (unpack_at(format.HOLDER, found[i], holder_at))) end
  end
  bulk.remove(q, keys.records, acked, n)
  bulk.remove(q, keys.leased, acked, n)
  records.forget()
  meta.acks = meta.acks + n
  return n
end

return plain
