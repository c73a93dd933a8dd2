-- Packs and unpacks records. record.go reads the same format.
--
-- A record is its flags, event count and priority; then a section for each of the
-- upper flags that is set, highest first; then the cause, which only Go reads.
-- One record is open at a time, in r, because a table for each costs more than the
-- rest of the work on it.

local r = {}

local byte, sub = string.byte, string.sub

-- An event is packed as its quiet, max and delay, its priority and backoff, and its cause.
local EVENT = '<I7I7I7bbI2c0'

local function decode(raw)
  local flags, i = 0, nil
  if raw then
    flags, r.events, r.priority, i = unpack_at('<I2I4b', raw)
  else
    r.events, r.priority = 0, 0
  end

  r.ready, r.place = flags >= 512, 0
  if r.ready then
    flags = flags - 512
    r.due, r.place, i = unpack_at('<I7I6', raw, i)
    r.deadline, r.reason = r.due, 0
  elseif flags >= 256 then
    flags = flags - 256
    r.due, r.deadline, r.reason, i = unpack_at('<I7I7B', raw, i)
  else
    r.due, r.deadline, r.reason = 0, 0, 0
  end
  if flags >= 128 then
    flags = flags - 128
    local bits
    r.token, r.started, r.expires, r.run_priority, r.run_events, bits, r.urgent_due, r.urgent_deadline, r.urgent_reason, r.holder, i =
      unpack_at('<I7I7I7bI4BI7I7BBc0', raw, i)
    r.run_retry, r.reset = bits % 2 == 1, bits >= 2
  else
    r.token = 0
  end
  if flags >= 64 then
    flags = flags - 64
    r.next_at, r.next_reason, r.next_priority, i = unpack_at('<I7Bb', raw, i)
  else
    r.next_at, r.next_reason = 0, 0
  end
  if flags >= 32 then
    flags = flags - 32
    r.timer_at, r.timer_priority, r.timer_backoff, i = unpack_at('<I7bb', raw, i)
  else
    r.timer_at = 0
  end
  if flags >= 16 then
    flags = flags - 16
    r.failures, r.parked_until, r.last_error, i = unpack_at('<I4I7I2c0', raw, i)
  else
    r.failures, r.parked_until, r.last_error = 0, 0, ''
  end
  if flags >= 8 then
    flags = flags - 8
    r.not_before, r.keep_until, i = unpack_at('<I7I7', raw, i)
  else
    r.not_before, r.keep_until = 0, 0
  end
  r.turn, r.read_live, r.fresh = flags >= 4, flags % 4 >= 2, flags % 2 == 1
  r.cause = raw and i <= #raw and sub(raw, i) or ''
end

local function encode()
  local flags = (r.turn and 4 or 0) + (r.read_live and 2 or 0) + (r.fresh and 1 or 0)
  local tail = r.cause
  if r.not_before ~= 0 or r.keep_until ~= 0 then
    flags, tail = flags + 8, pack('<I7I7', r.not_before, r.keep_until) .. tail
  end
  if r.failures ~= 0 or r.parked_until ~= 0 or r.last_error ~= '' then
    flags, tail = flags + 16, pack('<I4I7I2c0', r.failures, r.parked_until, #r.last_error, r.last_error) .. tail
  end
  if r.timer_at ~= 0 then
    flags, tail = flags + 32, pack('<I7bb', r.timer_at, r.timer_priority, r.timer_backoff) .. tail
  end
  if r.next_at ~= 0 then
    flags, tail = flags + 64, pack('<I7Bb', r.next_at, r.next_reason, r.next_priority) .. tail
  end
  if r.token ~= 0 then
    local bits = (r.run_retry and 1 or 0) + (r.reset and 2 or 0)
    flags, tail = flags + 128, pack('<I7I7I7bI4BI7I7BBc0', r.token, r.started, r.expires, r.run_priority, r.run_events, bits,
      r.urgent_due, r.urgent_deadline, r.urgent_reason, #r.holder, r.holder) .. tail
  end
  if r.ready then return pack('<I2I4bI7I6', flags + 512, r.events, r.priority, r.due, r.place) .. tail end
  if r.due ~= 0 then return pack('<I2I4bI7I7B', flags + 256, r.events, r.priority, r.due, r.deadline, r.reason) .. tail end
  return pack('<I2I4b', flags, r.events, r.priority) .. tail
end

-- ready_since returns the due time and place of a ready key's packed record.
local function ready_since(raw) return unpack_at('<I7I6', raw, 8) end
