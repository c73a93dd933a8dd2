-- Shortcuts for the life of a plain key: it is new and ready at once, is leased, and
-- is acked with nothing to follow. Most keys live no other, and going from one packed
-- record straight to the next takes a fraction of the time of open, step and close.
--
-- Each shortcut leaves exactly what the state machine would, and leaves the keys that
-- are not plain to it. Each writes at once, so nothing may be waiting for flush.

local PLAIN_READY, PLAIN_FRESH, PLAIN_LEASED = 512, 513, 128

-- add_plain accepts the first events, as far as they have no timing and their keys no
-- record, and returns how many those are.
local function add_plain(keys, events)
  local fields, scores, n, place = {}, {}, 0, meta.place
  local event, flags, priority, base, cause
  for i = 1, fair and 0 or #keys do
    local key = keys[i]
    if records[key] then break end
    if events[i] ~= event then
      event = events[i]
      local quiet, limit, delay, mode
      quiet, limit, delay, priority, mode, cause = unpack_at(EVENT, event)
      if quiet + limit + delay > 0 then break end
      flags, base = mode == WAIT and PLAIN_READY or PLAIN_FRESH, (100 - priority) * 2 * BAND_WIDTH
    end
    place, n = place + 1, n + 2
    local raw = pack('<I2I4bI7I6', flags, 1, priority, now, place) .. cause
    records[key], fields[n - 1], fields[n], scores[n - 1], scores[n] = raw, key, raw, base + place, key
  end
  put_all(RECORDS, fields, n)
  put_all(READY, scores, n)
  meta.place, entered = place, n > 0
  return n / 2
end

-- start_plain leases the keys that are ready and nothing else. The ith gets the token
-- first + i, and the holder of the ith taker. It returns the indexes of the others,
-- and notes in waited how long each of all the keys was ready.
local function start_plain(keys, first, holders, takers, waited)
  local expires = now + first_term()
  local score, others, taken, fields, scores, n = string.format('%.0f', expires), {}, {}, {}, {}, 0
  local times, no_window = pack('<I7I7', now, expires), pack('<BI7I7B', 0, 0, 0, 0)
  for i = 1, #keys do
    local key = keys[i]
    local raw = records[key]
    local flags, events, priority, since = unpack_at('<I2I4bI7', raw)
    waited[i] = now - since
    if (flags == PLAIN_FRESH or flags == PLAIN_READY) and min_interval == 0 then
      local holder = holders[byte(takers, i) + 1]
      raw = pack('<I7I7c0bI4c0Bc0', PLAIN_LEASED, first + i, times, priority, events, no_window, #holder, holder) .. sub(raw, 21)
      n = n + 2
      records[key], taken[n / 2], fields[n - 1], fields[n], scores[n - 1], scores[n] = raw, key, key, raw, score, key
    else
      others[#others + 1] = i
    end
  end
  put_all(RECORDS, fields, n)
  put_all(LEASED, scores, n)
  remove_all(READY, taken, n / 2)
  if n > 0 then wake_by(expires) end
  return others
end

-- ack_plain settles the first outcomes, as far as they are bare acks of keys that are
-- leased and nothing else, and returns how many those are. It notes their ages in ran.
local function ack_plain(keys, tokens, outcomes, ran)
  local n = 0
  for i = 1, #keys do
    local key = keys[i]
    local raw = records[key]
    if outcomes[i] ~= '' or not raw then break end
    if unpack_at('<I2', raw) ~= PLAIN_LEASED then break end
    local token, started, expires = unpack_at('<I7I7I7', raw, 8)
    if token ~= tokens[i] or expires <= now or byte(raw, 34) ~= 0 then break end
    if activities then note(RUN_ACKED, key, (unpack_at('<Bc0', raw, 50))) end
    records[key], ran[i], n = false, now - started, i
  end
  remove_all(RECORDS, keys, n)
  remove_all(LEASED, keys, n)
  return n
end
