-- Fast paths for a plain key: one that is new and offered at once, is leased, and is acked with nothing to
-- follow. Most keys are plain. Going from one packed record straight to the next takes a fraction of the time
-- of index.open and index.close; BenchmarkCycle compares the two.
--
-- Each fast path handles its keys in order, stops at the first that is not plain, and returns how many it has
-- handled. Under fairness or with groups it also stops at a key of another band. It stores exactly what the
-- state machine would. It writes at once, so call bulk.flush first.

local keys, bulk, records, format = use('keys'), use('bulk'), use('records'), use('plain_codec')
local pack, unpack_at, sub = struct.pack, struct.unpack, string.sub

local WAIT = -1

local plain = {}

local function stamp_of(q) return q.meta.groups == 0 and 0 or q.meta.group_stamp end

-- add accepts events that have no timing, and whose keys have no record.
function plain.add(q, event_keys, events, distinct)
  local meta, stamp, found, n, names, rounds = q.meta, stamp_of(q), records.read(event_keys, distinct), 0, nil, nil
  while n < distinct and not found[n + 1] do n = n + 1 end
  if n > 0 and stamp + meta.fair ~= 0 then n, names, rounds = use('plain_counts').new(q, event_keys, events, n) end

  local unpack_event, bands, ready, ready_in_group = use('event_codec'), use('bands'), format.READY, format.READY_IN_GROUP
  local fields, scores, at, position = {}, {}, 0, meta.place
  local before_position, cause, band_start
  for i = 1, n do
    if events[i] then
      local quiet, limit, delay, priority, mode
      quiet, limit, delay, priority, mode, cause = unpack_event(events[i])
      if quiet + limit + delay > 0 then break end
      before_position, band_start = format.before_position(mode ~= WAIT, priority, q.now, meta.fair, stamp), bands.of(priority, false) * bands.WIDTH
    end
    position = rounds and rounds[i] or position + 1
    local key, name = event_keys[i], names and names[i]
    at = at + 1
    fields[at], scores[at] = key, band_start + position
    at = at + 1
    fields[at], scores[at] = name and pack(ready_in_group, before_position, position, stamp, #name, name, cause) or pack(ready, before_position, position, cause), key
  end
  if at == 0 then return 0 end
  if not rounds then meta.place = position end
  bulk.put(q, keys.records, fields, at)
  bulk.put(q, keys.ready, scores, at)
  records.forget()
  q.offered = true
  return at / 2
end

local function add_to_granted(granted, picked, found, n)
  local before = #granted.keys
  if before == 0 and n == #picked then
    granted.keys, granted.records = picked, found
    return
  end
  for i = 1, n do granted.keys[before + i], granted.records[before + i] = picked[i], found[i] end
end

-- lease leases up to n picked keys, and stops at the first whose record is not plain. It leaves the ready set
-- alone.
local function lease(q, granted, picked, found, n)
  local meta, now, stamp, before = q.meta, q.now, stamp_of(q), #granted.keys
  local token_before = granted.token_before + before
  local expires = use('terms').next_end(meta, now, now)
  local score, leased, lease_header, header_bytes, rest_at = string.format('%.0f', expires), format.LEASE, format.lease_header(stamp), format.HEADER_BYTES, format.READY_REST
  local fields, scores, at, sole_holder = {}, {}, 0, granted.sole_holder
  local previous, header, rest, events, priority, after_token_by_holder
  for i = 1, n do
    local raw = found[i]
    if not raw then break end
    if raw ~= previous then
      if sub(raw, 1, header_bytes) ~= header then
        header, after_token_by_holder = sub(raw, 1, header_bytes), {}
        events, priority = format.read_ready_header(header, meta.fair, stamp)
        if not events then break end
      end
      previous, rest = raw, #raw < rest_at and '' or sub(raw, rest_at)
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
    fields[at], scores[at] = pack(leased, lease_header, token_before + i, after_token, rest), key
  end
  n = at / 2
  if n == 0 then return 0 end
  bulk.put(q, keys.records, fields, at)
  bulk.put(q, keys.leased, scores, at)
  records.forget()
  use('common').wake_by(q, expires)
  add_to_granted(granted, picked, found, n)
  if meta.tail_until > now then
    for i = 1, n do use('tail').note(q, 'lease', picked[i], granted.holder_of(before + i), fields[2 * i]) end
  end
  return n
end

-- start leases picked keys whose records are plain, until granted has wanted keys.
function plain.start(q, granted, picked, wanted)
  local meta, stamp, before = q.meta, stamp_of(q), #granted.keys
  if meta.min_interval ~= 0 or #picked == 0 then return 0 end
  local n = math.min(#picked, wanted - before)
  local found = records.read(picked, n)
  if stamp + meta.fair ~= 0 then n = use('plain_counts').starts(q, stamp, picked, found, n, granted.token_before + before) end
  n = lease(q, granted, picked, found, n)
  bulk.remove(q, keys.ready, picked, n)
  return n
end

-- add_and_start is add and then start, for keys that are sure to be leased and have no groups or turns. It never
-- stores them as ready. It handles all or none: their keys must be new and different, and their priority the same.
function plain.add_and_start(q, granted, event_keys, events, distinct)
  local n = #event_keys
  if distinct < n or q.meta.min_interval ~= 0 or q.meta.tail_until > q.now then return 0 end
  local found, ready, first_priority = records.read(event_keys, n), nil, nil
  for i = 1, n do
    if found[i] then return 0 end
    if events[i] then
      local quiet, limit, delay, priority, mode, cause = use('event_codec')(events[i])
      first_priority = first_priority or priority
      if quiet + limit + delay > 0 or priority ~= first_priority then return 0 end
      ready = pack(format.READY, format.before_position(mode ~= WAIT, priority, q.now, 0, 0), 0, cause)
    end
    found[i] = ready
  end
  q.meta.events, q.meta.place = q.meta.events + n, q.meta.place + n
  return lease(q, granted, event_keys, found, n)
end

-- ack settles the first bare_acks outcomes, which are bare acks of different keys, and stops at the first key
-- whose record is not a plain lease. It notes the leases' ages in ran.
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
  if stamp ~= 0 then n = use('plain_counts').acks(q, names, n) end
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
