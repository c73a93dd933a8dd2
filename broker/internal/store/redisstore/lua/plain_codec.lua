-- The part of codec.lua's format that plain.lua needs. It is apart so that a script which has only plain keys loads less.
--
-- A plain record is ready and offered, or is leased, and has no other section than its group. A stamp of zero means
-- that it has none. Records of one batch differ in few fields, so these formats take whatever lies between those
-- as strings, which are packed or checked only once.

local pack, unpack_at = struct.pack, struct.unpack

local FRESH, READ_LIVE, HAS_TURN, HAS_LEASE, IS_READY, HAS_GROUP, TURN_BY_GROUP = 1, 2, 4, 128, 512, 2048, 16384

local TURN_FLAGS = {[0] = 0, HAS_TURN, HAS_TURN + TURN_BY_GROUP}

local format = {
  -- all before the position, the position, the cause
  READY = '<c0I6c0',
  -- the same, with the stamp and the group before the cause
  READY_IN_GROUP = '<c0I6BBc0c0',
  -- A ready record starts with a header. Its position is at READY_POSITION, and the rest at READY_REST.
  HEADER_BYTES = 7, READY_POSITION = 15, READY_REST = 21, POSITION = '<I6', GROUP = '<BBc0',
  -- the header, the token, all up to the end of the holder, and the rest of the ready record
  LEASE = '<c0I7c0c0',
  -- the header, the token, and all up to the urgent window
  LEASE_START = '<c7I7c20',
  -- A lease has its holder at LEASE_HOLDER, and then its group.
  LEASE_HOLDER = 50, HOLDER = '<Bc0', HOLDER_AND_GROUP = '<Bc0BBc0',
}

local function group_flag(stamp) return stamp ~= 0 and HAS_GROUP or 0 end

-- before_position returns the start of the record of a key that one event has made ready.
function format.before_position(fresh, priority, since, turn, stamp)
  return pack('<I2I4bI7', IS_READY + TURN_FLAGS[turn] + group_flag(stamp) + (fresh and FRESH or 0), 1, priority, since)
end

-- read_ready_header returns the events and the priority, and nothing unless the record is plain.
function format.read_ready_header(header, turn, stamp)
  local flags, events, priority = unpack_at('<I2I4b', header)
  if flags - flags % READ_LIVE == IS_READY + TURN_FLAGS[turn] + group_flag(stamp) then return events, priority end
end

function format.lease_header(stamp) return pack('<I2I4b', HAS_LEASE + group_flag(stamp), 0, 0) end

function format.after_token(started, expires, priority, events, holder)
  return pack('<I7I7bI4BI7I7BBc0', started, expires, priority, events, 0, 0, 0, 0, #holder, holder)
end

-- read_term returns when a lease started and ends, and nothing for that of a retry.
function format.read_term(after_token)
  local started, expires, _, _, bits = unpack_at('<I7I7bI4B', after_token)
  if bits == 0 then return started, expires end
end

return format
