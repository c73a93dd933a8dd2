-- Packs and unpacks groups. groups.go reads the same format.
--
-- A group is its COUNTS, a BAND for each that it has ready keys in, and then its CONDITION,
-- unless all of that is zero.

local pack, unpack_at = struct.pack, struct.unpack

-- stamp, keys, runs, and the number of bands
local COUNTS = '<BI4I4I2'
-- band, offered keys, keys in the backlog
local BAND = '<I2I4I4'
-- state and wake time as filed; bucket; end of the hold; the breaker's failures, cooldown, time
-- of its next probe, token of the probe, and only failing key; reason
local CONDITION = '<BI7I7I7I4I7I7I7I2c0I2c0'

local NO_CONDITION = {__index = {
  state = 0, wake = 0, bucket = 0, held_until = 0, failures = 0, cooldown = 0, probe_at = 0, probe = 0, only_key = '', reason = '',
}}

local group_codec = {}

-- decode also says whether the group has a condition. It drops counts that were made under another stamp.
function group_codec.decode(name, raw, stamp)
  local g = setmetatable({name = name, keys = 0, leased = 0}, NO_CONDITION)
  if not raw then return g, false end
  local counted_under, keys, leased, bands, i = unpack_at(COUNTS, raw)
  for at = 1, 3 * bands, 3 do
    local band, offered, backlog
    band, offered, backlog, i = unpack_at(BAND, raw, i)
    if counted_under == stamp then g[at], g[at + 1], g[at + 2] = band, offered, backlog end
  end
  if i <= #raw then
    g.state, g.wake, g.bucket, g.held_until, g.failures, g.cooldown, g.probe_at, g.probe, g.only_key, g.reason = unpack_at(CONDITION, raw, i)
  end
  if counted_under == stamp then g.keys, g.leased = keys, leased else g.probe = 0 end
  return g, i <= #raw
end

function group_codec.encode(g, stamp)
  local tail, bands = '', 0
  for at = 1, #g, 3 do
    if g[at + 1] + g[at + 2] > 0 then tail, bands = tail .. pack(BAND, g[at], g[at + 1], g[at + 2]), bands + 1 end
  end
  if g.state + g.wake + g.bucket + g.failures ~= 0 then
    tail = tail .. pack(CONDITION, g.state, g.wake, g.bucket, g.held_until, g.failures, g.cooldown, g.probe_at, g.probe,
      #g.only_key, g.only_key, #g.reason, g.reason)
  end
  return pack(COUNTS, stamp, g.keys, g.leased, bands) .. tail
end

return group_codec
