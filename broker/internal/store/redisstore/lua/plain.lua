-- Shortcuts for the life of a plain key: it is new and offered at once, is leased, and is acked with
-- nothing to follow. Most keys live no other. Going from one packed record straight to the next
-- takes a fraction of the time of index.open and index.close; BenchmarkCycle compares the two.
--
-- Each shortcut handles the first of its keys, as far as they are plain, and returns how many those
-- are. It leaves exactly what the state machine would. It writes at once, so nothing may be waiting
-- for a flush.

local keys, common, bulk, records, codec = use('keys'), use('common'), use('bulk'), use('records'), use('codec')
local bands, unpack_event = use('bands'), use('event_codec')
local packed = records.packed

local WAIT = -1

local plain = {}

local function stamp_of(q) return q.meta.groups == 0 and 0 or q.meta.group_stamp end

-- prefetch reads the groups and turns of some keys, and returns the names that they take turns by.
-- It guesses that they are all in one band.
local function prefetch(q, band, some_keys, group_names)
  if q.meta.groups ~= 0 then use('groups').prefetch(group_names) end
  if q.meta.fair == 0 or not band then return end
  local turns, fair, names = use('turns'), q.meta.fair, {}
  for i = 1, #group_names do names[i] = turns.name_of(fair, some_keys[i], group_names[i]) end
  turns.prefetch(q, band, names)
  return names
end

-- groups_of_events returns the groups that new keys would be in, and the band of the first.
local function groups_of_events(q, event_keys, events)
  local groups, names = q.meta.groups ~= 0 and use('groups'), {}
  local event, named
  for i = 1, #event_keys do
    if packed[event_keys[i]] then break end
    if groups and events[i] ~= event then event, named = events[i], select(7, unpack_event(events[i])) end
    names[i] = groups and (named or groups.default_name(q, event_keys[i])) or ''
  end
  return names, names[1] and bands.of((select(4, unpack_event(events[1]))), false)
end

-- add accepts events that have no timing, and whose keys have no record.
function plain.add(q, event_keys, events)
  local meta, now, fair, stamp = q.meta, q.now, q.meta.fair, stamp_of(q)
  local group, groups, turns = stamp ~= 0 and use('group'), stamp ~= 0 and use('groups'), fair ~= 0 and use('turns')
  local group_names, turn_names
  if groups or turns then
    local band
    group_names, band = groups_of_events(q, event_keys, events)
    turn_names = prefetch(q, band, event_keys, group_names)
  end

  local fields, scores, n, pack_ready = {}, {}, 0, codec.pack_plain_ready
  local event, priority, fresh, cause, band
  for i = 1, #event_keys do
    local key = event_keys[i]
    if packed[key] then break end
    if events[i] ~= event then
      local quiet, limit, delay, mode
      event, quiet, limit, delay, priority, mode, cause = events[i], unpack_event(events[i])
      if quiet + limit + delay > 0 then break end
      fresh, band = mode ~= WAIT, bands.of(priority, false)
    end
    if groups then
      local g = groups.get(q, group_names[i])
      if not group.offers(g, meta, now, band) then break end
      g.keys = g.keys + 1
      group.count_ready(g, band, false, 1)
    end
    local place = turns and turns.take(q, band, turn_names[i]) or meta.place + 1
    if place > meta.place then meta.place = place end
    local raw = pack_ready(fresh, priority, now, place, fair, stamp, groups and group_names[i], cause)
    n = n + 2
    packed[key], fields[n - 1], fields[n], scores[n - 1], scores[n] = raw, key, raw, band * bands.WIDTH + place, key
  end
  bulk.put(q, keys.records, fields, n)
  bulk.put(q, keys.ready, scores, n)
  q.offered = q.offered or n > 0
  return n / 2
end

-- groups_of_ready returns the groups of the first keys, as far as they are plain, and the band of the first.
local function groups_of_ready(picked, plain_flags)
  local names, band = {}, nil
  for i = 1, #picked do
    local since, _, _, priority, _, name = codec.unpack_plain_ready(packed[picked[i]], plain_flags)
    if not since then break end
    names[i], band = name, band or bands.of(priority, false)
  end
  return names, band
end

-- start leases picked keys that are ready and nothing else, until granted has as many as are wanted.
function plain.start(q, granted, picked, wanted)
  local meta, now, fair, stamp = q.meta, q.now, q.meta.fair, stamp_of(q)
  if meta.min_interval ~= 0 or #picked == 0 then return 0 end
  local group, groups, turns = stamp ~= 0 and use('group'), stamp ~= 0 and use('groups'), fair ~= 0 and use('turns')
  local plain_flags, turn_names = codec.plain_ready_flags(fair, stamp), nil
  if groups or turns then
    local group_names, band = groups_of_ready(picked, plain_flags)
    turn_names = prefetch(q, band, picked, group_names)
  end

  local expires = use('terms').next_end(meta, now, now)
  local score, pack_lease, unpack_ready = string.format('%.0f', expires), codec.plain_lease_packer(now, expires, stamp), codec.unpack_plain_ready
  local leased, leases, waited, holder_of, before = granted.keys, granted.records, granted.waited, granted.holder_of, #granted.keys
  local fields, scores, done = {}, {}, 0
  for i = 1, math.min(#picked, wanted - before) do
    local key, nth = picked[i], before + i
    local since, place, events, priority, counted_under, name, rest = unpack_ready(packed[key], plain_flags)
    if counted_under ~= stamp then break end
    local token = granted.token_before + nth
    if groups then
      local g = groups.get(q, name)
      if group.allows(g, meta, now) == 0 then break end
      group.start(g, meta, now, token)
      group.count_ready(g, bands.of(priority, false), false, -1)
      g.leased = g.leased + 1
    end
    if turns then turns.leave(q, bands.of(priority, false), turn_names[i], place, true) end
    local raw = pack_lease(token, priority, events, holder_of(nth), rest)
    packed[key], leased[nth], leases[nth], waited[nth] = raw, key, raw, now - since
    fields[2 * i - 1], fields[2 * i], scores[2 * i - 1], scores[2 * i], done = key, raw, score, key, i
  end
  bulk.put(q, keys.records, fields, 2 * done)
  bulk.put(q, keys.leased, scores, 2 * done)
  bulk.remove(q, keys.ready, picked, done)
  if done > 0 then common.wake_by(q, expires) end
  return done
end

local function groups_of_leases(leased)
  local names = {}
  for i = 1, #leased do
    local token, _, _, _, _, name = codec.unpack_plain_lease(packed[leased[i]])
    if not token then break end
    names[i] = name
  end
  return names
end

-- ack settles bare acks of keys that are leased and nothing else. It notes their ages in ran.
function plain.ack(q, acked, tokens, outcomes, ran)
  local now, stamp, unpack_lease = q.now, stamp_of(q), codec.unpack_plain_lease
  local group, groups = stamp ~= 0 and use('group'), stamp ~= 0 and use('groups')
  local tail, interrupts = q.meta.tail_until > now and use('tail'), q.meta.interrupt_mark ~= 0 and use('interrupts')
  if groups then groups.prefetch(groups_of_leases(acked)) end

  local done = 0
  for i = 1, #acked do
    local key = acked[i]
    if outcomes[i] ~= '' then break end
    local token, started, expires, holder, counted_under, name = unpack_lease(packed[key])
    if token ~= tokens[i] or expires <= now or counted_under ~= stamp then break end
    if groups then
      local g = groups.get(q, name)
      if g.keys == 0 or g.leased == 0 then break end
      group.succeed(g)
      g.keys, g.leased = g.keys - 1, g.leased - 1
    end
    if interrupts then interrupts.settled(q, key, token, false) end
    if tail then tail.note(q, 'ack', key, holder) end
    packed[key], ran[i], done = false, now - started, i
  end
  bulk.remove(q, keys.records, acked, done)
  bulk.remove(q, keys.leased, acked, done)
  q.meta.acks = q.meta.acks + done
  return done
end

return plain
