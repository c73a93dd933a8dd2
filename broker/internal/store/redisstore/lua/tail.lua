-- Tells the brokers that tail the queue what this script did. Scripts publish only until meta.tail_until.
-- tail.go reads the message.
--
-- Message  now; when the queue was created; how many activities it has had since,
--          these included; [kind "key" "worker" "record"], where a kind is one byte

local keys = use('keys')

local KINDS = {event = '\1', lease = '\2', ack = '\3', nack = '\4', release = '\5', expiry = '\6'}

local tail, activities = {}, {}

function tail.note(q, kind, key, worker, raw)
  local n = #activities
  q.has_activities, activities[n + 1], activities[n + 2], activities[n + 3], activities[n + 4] = true, KINDS[kind], key, worker, raw or ''
end

-- publish returns an error instead of raising it, since an ACL may forbid the channel. The count comes from the
-- queue's totals, so a listener can also tell how many activities were never published.
function tail.publish(q)
  local m, list = q.meta, cmsgpack.pack(activities)
  local count = m.events + m.leases + m.acks + m.nacks + m.releases + m.expiries
  local channel = string.gsub(keys.meta, 'meta$', 'tail:' .. m.tail_db)
  return redis.pcall('PUBLISH', channel, struct.pack('<dddI4', q.now, m.created, count, #list) .. list)
end

return tail
