-- Runs one operation on a queue, with all that operations have in common.
--
-- ARGV    1 the call's number on its call slot, and the earliest and latest time that the broker expects, where a
--         latest of zero turns the check off; 2 and 3 the channel and text of a wake-up hint; 4 the operation's arguments
-- Result  the queue's time, and the operation's result
--
-- An operation is a function of the queue, its input and its output. The queue, q, has:
--
--   now   the queue's time. It is read once, so a script is one instant.
--   meta  the policy and the counters. A missing one is zero, and changes are saved at the end.
--   hint  whether other brokers may now have something to do
--
-- To refuse a call, an operation returns the error's text. It must do so before it
-- writes, because Redis does not roll back.

local keys, wire, server_time = use('keys'), use('wire'), use('server_time')

local NEWEST_FORMAT, CALL_SLOT_TTL_MS = 2, 60000

-- load_meta returns two tables: an empty one for the changes, whose reads fall back to the stored numbers, and
-- the stored numbers themselves.
local function load_meta()
  local fields, stored = redis.call('HGETALL', keys.meta), {}
  for i = 1, #fields, 2 do stored[fields[i]] = tonumber(fields[i + 1]) end
  setmetatable(stored, {__index = function() return 0 end})
  return setmetatable({}, {__index = stored}), stored
end

local function save_meta(meta, stored)
  local fields, n = {}, 0
  for name, value in pairs(meta) do
    if value ~= stored[name] then fields[n + 1], fields[n + 2], n = name, value, n + 2 end
  end
  if n > 0 then redis.call('HSET', keys.meta, unpack(fields)) end
end

-- clock_is_off says whether the time is too far from what the broker expects. A smaller step
-- cannot end a lease that is being renewed. clock.go says what the broker does about it.
local function clock_is_off(q, earliest, latest)
  local meta = q.meta
  if latest == 0 or meta.served ~= meta.served_new or meta.format_wait > 0 then return false end
  local tolerance = meta.lease_ttl > 0 and math.min(meta.lease_ttl / 4, 1e6) or 1e6
  return q.now + tolerance < math.max(earliest, meta.served) or q.now - tolerance > latest
end

-- A broker numbers its calls, and has one at a time on each call slot. The slot's Redis key keeps the last
-- number and its result. For example, if the reply to call 7 is lost and the broker sends it again, it gets the
-- saved result. If call 6 arrives after that, it is refused. earlier_reply returns nil for a new call.
local function earlier_reply(q, serial)
  local last = redis.call('GETRANGE', keys.call_slot, 0, 7)
  last = last ~= '' and struct.unpack('<d', last) or 0
  if last == serial then return {q.now, redis.call('GETRANGE', keys.call_slot, 8, -1)} end
  if last > serial then return redis.error_reply('SUPERSEDED a later call has run in this call slot') end
end

local function remember_result(serial, result)
  redis.call('SET', keys.call_slot, struct.pack('<d', serial), 'PX', CALL_SLOT_TTL_MS)
  if result ~= '' then redis.call('APPEND', keys.call_slot, result) end
end

-- The options are: once, for an operation that must not be applied twice; and may_be_missing,
-- for one that does not need the queue to exist.
return function(options, operation)
  local meta, stored = load_meta()
  if meta.format > NEWEST_FORMAT then return redis.error_reply('NEWERFORMAT ' .. meta.format) end
  if meta.format == 0 and not options.may_be_missing then return redis.error_reply('NOQUEUE the queue is not configured') end

  -- Brokers of the first release use the server's time uncorrected, so all must while one of them serves the
  -- queue.
  local q = {meta = meta, hint = false, now = server_time() - (meta.served == meta.served_new and meta.clock_step or 0)}
  local serial, earliest, latest = cmsgpack.unpack(ARGV[1])
  -- A repeated call is checked too, because the broker trusts the time in every reply.
  if clock_is_off(q, earliest, latest) then return redis.error_reply(string.format('CLOCK %.0f %.0f', q.now, meta.clock_step)) end
  local reply = options.once and earlier_reply(q, serial)
  if reply then return reply end

  local output = wire.writer()
  local refusal = operation(q, wire.reader(ARGV[4]), output)
  if refusal then return redis.error_reply(refusal) end
  save_meta(meta, stored)
  -- An ACL may forbid the channel, and brokers also poll.
  if q.hint then redis.pcall('PUBLISH', ARGV[2], ARGV[3]) end
  local result = output.bytes()
  if options.once then remember_result(serial, result) end
  return {q.now, result}
end
