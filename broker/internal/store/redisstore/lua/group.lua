-- The rules of one group, as Go's queue.Group, which gives the reason for each. They read no Redis key.
--
-- Besides its named fields, a group's table has three values for each band that it has ready keys
-- in, in order of band: the band, how many it offers, and how many are in its backlog.

local common, rate = use('common'), use('rate')
local earliest, min, max, BATCH_SIZE = common.earliest, math.min, math.max, common.BATCH_SIZE

local OPEN, BROKEN, HELD, LIMITED = 0, 1, 2, 3
local ACK, NACK = 0, 1
local MAX_REASON_BYTES = 256

local group = {OPEN = OPEN}

local function close_breaker(g) g.failures, g.only_key, g.cooldown, g.probe_at, g.probe = 0, '', 0, 0, 0 end

local function forget_reason(g)
  if g.held_until == 0 and g.cooldown == 0 then g.reason = '' end
end

local function cut_reason(text) return string.sub(text, 1, MAX_REASON_BYTES) end

function group.advance(g, policy, now)
  g.bucket = rate.cap(g.bucket, policy.group_rate_step, policy.group_rate_burst, now)
  if g.bucket <= now or policy.group_rate_step == 0 then g.bucket = 0 end
  if g.held_until <= now then g.held_until = 0 end
  if policy.breaker_failures == 0 then close_breaker(g) end
  forget_reason(g)
end

-- band_at returns where a band's three values start.
local function band_at(g, band)
  local i = 1
  while g[i] and g[i] < band do i = i + 3 end
  if g[i] ~= band then
    for j = #g, i, -1 do g[j + 3] = g[j] end
    g[i], g[i + 1], g[i + 2] = band, 0, 0
  end
  return i
end

-- count_ready adds n to the keys that a band offers, or to those in its backlog. A count can be
-- too low, if Redis has lost the group.
function group.count_ready(g, band, backlogged, n)
  local i = (g[1] == band and 1 or band_at(g, band)) + (backlogged and 2 or 1)
  if g[i] + n >= 0 then g[i] = g[i] + n end
end

local function has_ready(g)
  for i = 1, #g, 3 do
    if g[i + 1] + g[i + 2] > 0 then return true end
  end
  return false
end

function group.has_backlog(g)
  for i = 3, #g, 3 do
    if g[i] > 0 then return true end
  end
  return false
end

function group.allows(g, policy, now)
  local n, most = BATCH_SIZE, policy.group_max_in_flight
  if most > 0 and most - g.leased < n then n = most > g.leased and most - g.leased or 0 end
  if policy.group_rate_step ~= 0 then n = min(n, rate.allows(g.bucket, policy.group_rate_step, policy.group_rate_burst, now)) end
  if g.held_until ~= 0 then return 0 end
  if g.cooldown == 0 then return n end
  return (g.probe ~= 0 or g.probe_at > now) and 0 or min(n, 1)
end

function group.offers(g, policy, now, band)
  local i = g[1] == band and 1 or band_at(g, band)
  return g[i + 2] == 0 and g[i + 1] < group.allows(g, policy, now)
end

-- shortfall returns how many keys the band that starts at i should take from its backlog.
function group.shortfall(g, i, allowed) return max(0, min(g[i + 2], allowed - g[i + 1])) end

function group.start(g, policy, now, token)
  if policy.group_rate_step ~= 0 then g.bucket = rate.spend(g.bucket, policy.group_rate_step, policy.group_rate_burst, now, 1) end
  if g.cooldown ~= 0 then g.probe = token end
end

function group.succeed(g)
  if g.failures ~= 0 then
    close_breaker(g)
    forget_reason(g)
  end
end

local function fail(g, policy, now, key, token, o)
  g.failures = g.failures + 1
  if g.failures == 1 then g.only_key = key elseif g.only_key ~= key then g.only_key = '' end
  o.excused = g.cooldown ~= 0
  if g.cooldown ~= 0 and g.probe == token then
    g.cooldown = min(2 * g.cooldown, max(policy.breaker_cooldown, policy.max_delay))
    g.probe_at, o.sit_out = now + g.cooldown, g.cooldown
  elseif g.cooldown == 0 and g.failures >= policy.breaker_failures and g.only_key == '' then
    g.cooldown, g.probe_at = policy.breaker_cooldown, now + policy.breaker_cooldown
  end
  if g.cooldown ~= 0 and g.held_until == 0 then g.reason = cut_reason(o.error) end
end

-- settle applies the outcome of a run that began in the group, and adjusts it for the run's key.
function group.settle(g, policy, now, key, token, o)
  if o.hold_group > 0 then g.held_until, g.reason, o.after = max(g.held_until, now + o.hold_group), cut_reason(o.error), 0 end
  if o.result == ACK then
    group.succeed(g)
  elseif o.result == NACK and policy.breaker_failures > 0 then
    fail(g, policy, now, key, token, o)
  end
end

function group.hold(g, now, duration, reason)
  if duration > 0 then
    g.held_until, g.reason = now + duration, cut_reason(reason)
  else
    g.held_until, g.reason = 0, ''
    close_breaker(g)
  end
end

function group.is_idle(g) return g.keys + g.leased == 0 and g.held_until == 0 and g.bucket == 0 end

-- filing returns the group's state, and when it must next be looked at.
function group.filing(g, policy, now)
  local allowed, ready, wake = group.allows(g, policy, now), has_ready(g), g.held_until
  local state = wake ~= 0 and HELD or g.cooldown ~= 0 and BROKEN or ready and allowed == 0 and LIMITED or OPEN
  for i = 1, #g, 3 do
    if g[i + 2] > 0 and group.shortfall(g, i, allowed) > 0 then return state, now end
  end
  if g.probe_at > now then wake = earliest(wake, g.probe_at) end
  if g.bucket == 0 then return state, wake end
  if ready then wake = earliest(wake, rate.refill_at(g.bucket, policy.group_rate_step, policy.group_rate_burst, now)) end
  if g.keys + g.leased == 0 then wake = earliest(wake, g.bucket) end
  return state, wake
end

return group
