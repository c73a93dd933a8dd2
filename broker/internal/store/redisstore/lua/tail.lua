-- Tells the brokers that tail the queue what this script did. tail.go reads it.
--
-- Message  now; when the queue was created; how many activities it has had since,
--          these included; [kind "key" "worker" "record"], where a kind is one byte

local EVENT_ACCEPTED, LEASE_GRANTED, RUN_ACKED, RUN_NACKED, RUN_RELEASED, LEASE_EXPIRED = '\1', '\2', '\3', '\4', '\5', '\6'

-- activities is false unless someone listens, and then nothing here may be called.
local activities = meta.tail_until > now and {}

local function note(kind, key, worker, raw)
  local n = #activities
  activities[n + 1], activities[n + 2], activities[n + 3], activities[n + 4] = kind, key, worker, raw or ''
end

-- publish returns its error, since an ACL may forbid the channel. The count is that of
-- the totals, so that a listener also learns of what was never published.
local function publish()
  local count = meta.events + meta.leases + meta.acks + meta.nacks + meta.releases + meta.expiries
  local list = cmsgpack.pack(activities)
  return redis.pcall('PUBLISH', META:sub(1, -5) .. 'tail:' .. meta.tail_db, pack('<dddI4', now, meta.created, count, #list) .. list)
end

