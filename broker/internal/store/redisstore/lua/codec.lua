-- Packs and unpacks records, whose bytes only this module and plain_codec.lua know. record.go reads the
-- same format.
--
-- A record is its flags, event count and priority; then a section for each of some flags; then
-- the cause, which only Go reads. Flags from BACKLOGGED up are set only in format 2.

local pack, unpack_at, sub = struct.pack, struct.unpack, string.sub

local FRESH, READ_LIVE, HAS_TURN, HAS_REST, HAS_FAILURE, HAS_TIMER, HAS_NEXT, HAS_LEASE, HAS_WINDOW, IS_READY = 1, 2, 4, 8, 16, 32, 64, 128, 256, 512
local BACKLOGGED, HAS_GROUP, HAS_RUN_GROUP, HAS_FAILING_SINCE, TURN_BY_GROUP = 1024, 2048, 4096, 8192, 16384

-- The flags for each kind of fairness by which a key can have taken its turn.
local TURN_FLAGS = {[0] = 0, HAS_TURN, HAS_TURN + TURN_BY_GROUP}

local codec = {}

-- decode fills r, which is used again for the next record: a table for each would cost more
-- than the rest of the work on it. raw is false for a key without a record.
function codec.decode(raw, r)
  local flags, i = 0, nil
  if raw then flags, r.events, r.priority, i = unpack_at('<I2I4b', raw) else r.events, r.priority = 0, 0 end
  local newer = flags - flags % BACKLOGGED
  flags = flags - newer

  r.ready, r.position = flags >= IS_READY, 0
  if r.ready then
    flags = flags - IS_READY
    r.due, r.position, i = unpack_at('<I7I6', raw, i)
    r.deadline, r.reason = r.due, 0
  elseif flags >= HAS_WINDOW then
    flags = flags - HAS_WINDOW
    r.due, r.deadline, r.reason, i = unpack_at('<I7I7B', raw, i)
  else
    r.due, r.deadline, r.reason = 0, 0, 0
  end
  if flags >= HAS_LEASE then
    flags = flags - HAS_LEASE
    local bits
    r.token, r.started, r.expires, r.run_priority, r.run_events, bits, r.urgent_due, r.urgent_deadline, r.urgent_reason, r.holder, i =
      unpack_at('<I7I7I7bI4BI7I7BBc0', raw, i)
    r.run_retry, r.reset = bits % 2 == 1, bits >= 2
  else
    r.token = 0
  end
  if flags >= HAS_NEXT then
    flags = flags - HAS_NEXT
    r.next_at, r.next_reason, r.next_priority, i = unpack_at('<I7Bb', raw, i)
  else
    r.next_at, r.next_reason = 0, 0
  end
  if flags >= HAS_TIMER then
    flags = flags - HAS_TIMER
    r.timer_at, r.timer_priority, r.timer_backoff, i = unpack_at('<I7bb', raw, i)
  else
    r.timer_at = 0
  end
  if flags >= HAS_FAILURE then
    flags = flags - HAS_FAILURE
    r.failures, r.parked_until, r.last_error, i = unpack_at('<I4I7I2c0', raw, i)
  else
    r.failures, r.parked_until, r.last_error = 0, 0, ''
  end
  if flags >= HAS_REST then
    flags = flags - HAS_REST
    r.not_before, r.keep_until, i = unpack_at('<I7I7', raw, i)
  else
    r.not_before, r.keep_until = 0, 0
  end
  r.turn, r.read_live, r.fresh = flags >= HAS_TURN and 1 or 0, flags % HAS_TURN >= READ_LIVE, flags % READ_LIVE == FRESH

  r.backlogged, r.stamp, r.group, r.run_group, r.failing_since = false, 0, '', '', 0
  if newer ~= 0 then
    local band = bit.band
    r.backlogged = band(newer, BACKLOGGED) ~= 0
    if band(newer, HAS_GROUP) ~= 0 then r.stamp, r.group, i = unpack_at('<BBc0', raw, i) end
    if band(newer, HAS_RUN_GROUP) ~= 0 then r.run_group, i = unpack_at('<Bc0', raw, i) else r.run_group = r.group end
    if band(newer, HAS_FAILING_SINCE) ~= 0 then r.failing_since, i = unpack_at('<I7', raw, i) end
    if newer >= TURN_BY_GROUP then r.turn = 2 end
  end
  r.cause = raw and i <= #raw and sub(raw, i) or ''
end

function codec.encode(r)
  local flags = TURN_FLAGS[r.turn] + (r.backlogged and BACKLOGGED or 0) + (r.read_live and READ_LIVE or 0) + (r.fresh and FRESH or 0)
  local tail = r.cause
  if r.failing_since ~= 0 then flags, tail = flags + HAS_FAILING_SINCE, pack('<I7', r.failing_since) .. tail end
  if r.token ~= 0 and r.run_group ~= r.group then flags, tail = flags + HAS_RUN_GROUP, pack('<Bc0', #r.run_group, r.run_group) .. tail end
  if r.stamp ~= 0 then flags, tail = flags + HAS_GROUP, pack('<BBc0', r.stamp, #r.group, r.group) .. tail end
  if r.not_before ~= 0 or r.keep_until ~= 0 then
    flags, tail = flags + HAS_REST, pack('<I7I7', r.not_before, r.keep_until) .. tail
  end
  if r.failures ~= 0 or r.parked_until ~= 0 or r.last_error ~= '' then
    flags, tail = flags + HAS_FAILURE, pack('<I4I7I2c0', r.failures, r.parked_until, #r.last_error, r.last_error) .. tail
  end
  if r.timer_at ~= 0 then
    flags, tail = flags + HAS_TIMER, pack('<I7bb', r.timer_at, r.timer_priority, r.timer_backoff) .. tail
  end
  if r.next_at ~= 0 then
    flags, tail = flags + HAS_NEXT, pack('<I7Bb', r.next_at, r.next_reason, r.next_priority) .. tail
  end
  if r.token ~= 0 then
    local bits = (r.run_retry and 1 or 0) + (r.reset and 2 or 0)
    flags, tail = flags + HAS_LEASE, pack('<I7I7I7bI4BI7I7BBc0', r.token, r.started, r.expires, r.run_priority, r.run_events, bits,
      r.urgent_due, r.urgent_deadline, r.urgent_reason, #r.holder, r.holder) .. tail
  end
  if r.ready then return pack('<I2I4bI7I6', flags + IS_READY, r.events, r.priority, r.due, r.position) .. tail end
  if r.due ~= 0 then return pack('<I2I4bI7I7B', flags + HAS_WINDOW, r.events, r.priority, r.due, r.deadline, r.reason) .. tail end
  return pack('<I2I4b', flags, r.events, r.priority) .. tail
end

-- ready_since returns the due time and position of a ready key, and zeros for any other.
function codec.ready_since(raw)
  if not raw or unpack_at('<I2', raw) % BACKLOGGED < IS_READY then return 0, 0 end
  local _, _, _, since, position = unpack_at('<I2I4bI7I6', raw)
  return since, position
end

-- A member of the backlog is ordered by its group, its band, since when it is ready, and its position.

function codec.backlog_member(group, band, since, position, key) return group .. pack('>BI2I7I6', 0, band, since, position) .. key end

function codec.backlog_start(group, band) return group .. pack('>BI2', 0, band) end

function codec.backlog_key(member)
  local _, _, _, _, i = unpack_at('>sI2I7I6', member)
  return sub(member, i)
end

return codec
