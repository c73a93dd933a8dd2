-- Makes a script that writes safe to replay, and defines finish, which ends it.
--
-- A client numbers its calls, and has one at a time on each lane. LANE keeps the
-- last number and its result. The same call again gets the same result, and an
-- older one that arrives late changes nothing.

local LANE_TTL_MS = 60000

local serial = tonumber(ARGV[1])
do
  local last = call('GETRANGE', LANE, 0, 7)
  if last ~= '' then
    last = unpack_at('<d', last)
    if last == serial then return call('GETRANGE', LANE, 8, -1) end
    if last > serial then return redis.error_reply('SUPERSEDED a later call has run on this lane') end
  end
end

-- hint says that other brokers may now have something to do.
local hint = false

local function finish()
  local fields = {}
  for name, value in pairs(meta) do
    if value ~= stored[name] then
      fields[#fields + 1] = name
      fields[#fields + 1] = value
    end
  end
  if #fields > 0 then call('HSET', META, unpack(fields)) end
  -- An ACL may forbid the channel, and brokers also poll.
  if hint then redis.pcall('PUBLISH', ARGV[2], ARGV[3]) end
  local packed = table.concat(result)
  call('SET', LANE, pack('<d', serial), 'PX', LANE_TTL_MS)
  if packed ~= '' then call('APPEND', LANE, packed) end
  return packed
end
