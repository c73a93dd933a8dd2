-- The life of a key: package queue's state machine, on the open record r. The
-- reasons for each step are given there.

local ABSENT, IS_WAITING, IS_READY, IS_LEASED, IS_PARKED = 0, 1, 2, 3, 4
local FOR_THROTTLE, FOR_DEBOUNCE, FOR_BACKOFF, FOR_HOLD, FOR_REQUEUE = 2, 3, 4, 5, 6
local WAIT, BYPASS, RESET = -1, 0, 1
local ACK, TERMINAL, RELEASE = 0, 2, 3

local function state()
  if r.token ~= 0 then return IS_LEASED end
  if r.parked_until ~= 0 then return IS_PARKED end
  if r.ready then return IS_READY end
  if r.due ~= 0 or r.next_at ~= 0 or r.timer_at ~= 0 then return IS_WAITING end
  return ABSENT
end

local function is_retry() return r.failures > 0 and not r.fresh end

local function failing() return r.failures > 0 or r.next_reason == FOR_BACKOFF or r.next_reason == FOR_HOLD end

local function wake_at(s)
  if s == IS_LEASED then return r.expires end
  if s == IS_READY then return earliest(r.next_at, r.timer_at) end
  if s == IS_PARKED then return earliest(r.parked_until, r.timer_at) end
  if s == ABSENT then return r.not_before > r.keep_until and r.not_before or r.keep_until end
  if r.next_reason == FOR_HOLD then return max(r.next_at, r.not_before) end
  local run = earliest(r.due, r.next_at)
  if r.timer_at ~= 0 and (r.timer_backoff ~= WAIT or not failing()) then run = earliest(run, r.timer_at) end
  return max(run, r.not_before)
end

local function jitter(d, percent, token)
  local share = token % 1048576 * 648055 % 1048576 / 1048576
  return d + floor(d * percent / 100 * share)
end

local function backoff(token)
  return jitter(min(meta.initial_delay * 2 ^ min(r.failures - 1, 62), meta.max_delay), meta.jitter_percent, token)
end

local function add_to_window(due, deadline, reason, t, quiet, limit)
  if due ~= 0 and due <= t then return due, deadline, reason end
  if due == 0 or t + limit < deadline then deadline, reason = t + limit, FOR_THROTTLE end
  if t + quiet > deadline then return deadline, deadline, reason end
  return t + quiet, deadline, quiet < limit and FOR_DEBOUNCE or reason
end

local function owe(t, priority, quiet, limit)
  if r.due == 0 or priority > r.priority then r.priority = priority end
  if not r.ready then r.due, r.deadline, r.reason = add_to_window(r.due, r.deadline, r.reason, t, quiet, limit) end
end

local function clear_owed()
  r.due, r.deadline, r.reason, r.priority, r.fresh, r.ready = 0, 0, 0, 0, false, false
end

local function arrive(t, priority, mode, quiet, limit)
  if mode == WAIT and r.parked_until ~= 0 then return false end
  r.events = r.events + 1
  if mode == WAIT and r.token == 0 and failing() then
    if r.next_at ~= 0 then r.next_priority = max(r.next_priority, priority) end
    if r.due ~= 0 then r.priority = max(r.priority, priority) end
    return true
  end

  local merged = r.due ~= 0
  owe(t, priority, quiet, limit)
  if mode == WAIT then return merged end
  r.fresh = true
  if r.token ~= 0 then
    r.urgent_due, r.urgent_deadline, r.urgent_reason = add_to_window(r.urgent_due, r.urgent_deadline, r.urgent_reason, t, quiet, limit)
    r.reset = r.reset or mode == RESET
    return merged
  end
  r.parked_until = 0
  if mode == RESET then r.failures = 0 end
  return merged
end

local function accept(quiet, limit, delay, priority, mode, cause)
  if delay > 0 then
    r.cause = cause
    if r.timer_at == 0 then
      r.timer_at, r.timer_priority, r.timer_backoff = now + delay, priority, mode
      return false
    end
    r.timer_at, r.timer_priority, r.timer_backoff = min(now + delay, r.timer_at), max(priority, r.timer_priority), max(mode, r.timer_backoff)
    return true
  end
  if mode == WAIT and r.parked_until ~= 0 then return false end
  r.cause = cause
  return arrive(now, priority, mode, quiet, limit)
end

local function after_failure()
  if r.urgent_due ~= 0 then
    r.due, r.deadline, r.reason, r.parked_until = r.urgent_due, r.urgent_deadline, r.urgent_reason, 0
  elseif r.parked_until ~= 0 then
    clear_owed()
    r.events = 0
  elseif r.due ~= 0 then
    r.next_priority = max(r.next_priority, r.priority)
    clear_owed()
  end
end

local function expire()
  r.failures = r.failures + 1
  r.last_error, r.read_live = 'lease expired: no outcome or renewal from ' .. r.holder, true
  r.keep_until = r.expires + meta.lease_ttl
  r.next_at, r.next_reason, r.next_priority = r.expires + backoff(r.token), FOR_BACKOFF, r.run_priority
  r.token = 0
  after_failure()
  if r.reset then r.failures = 0 end
  meta.expiries = meta.expiries + 1
end

local function advance()
  if r.token ~= 0 and r.expires <= now then expire() end
  if r.parked_until ~= 0 and r.parked_until <= now then r.parked_until, r.failures, r.last_error = 0, 0, '' end
  local t = r.timer_at
  if t ~= 0 and t <= now then
    r.timer_at = 0
    arrive(t, r.timer_priority, r.timer_backoff, 0, 0)
  end
  t = r.next_at
  if t ~= 0 and t <= now then
    owe(t, r.next_priority, 0, 0)
    if r.next_reason == FOR_HOLD then r.due = t end
    r.next_at, r.next_reason = 0, 0
  end
  t = r.not_before
  if t ~= 0 and t <= now then
    if r.due ~= 0 then r.due = max(r.due, t) end
    r.not_before = 0
  end
  if r.keep_until <= now then r.keep_until = 0 end
  t = r.due
  if t ~= 0 and t <= now and r.token == 0 and r.not_before == 0 and r.next_reason ~= FOR_HOLD then
    r.ready, r.deadline, r.reason = true, t, 0
  end
end

local lease_ttl, run_timeout, min_interval = meta.lease_ttl, meta.run_timeout, meta.min_interval

-- first_term returns what renew does for a lease that starts now.
local function first_term()
  if run_timeout > 0 and run_timeout <= lease_ttl then return run_timeout, true end
  return lease_ttl, false
end

-- renew returns the lease's time to live, zero for a stale token, and whether
-- that term is its last.
local function renew(token)
  if token == 0 or token ~= r.token then return 0, false end
  local expires, last = now + lease_ttl, false
  if run_timeout > 0 and r.started + run_timeout <= expires then expires, last = r.started + run_timeout, true end
  if expires > r.expires then r.expires = expires end
  return r.expires - now, last
end

local function start(token, holder)
  r.token, r.holder, r.started, r.expires = token, holder, now, 0
  r.run_priority, r.run_retry, r.run_events = r.priority, is_retry(), r.events
  r.urgent_due, r.urgent_deadline, r.urgent_reason, r.reset = 0, 0, 0, false
  clear_owed()
  r.next_at, r.next_reason, r.events = 0, 0, 0
  if min_interval > 0 then r.not_before = now + min_interval end
  renew(token)
end

-- priority is false when the outcome sets none.
local function settle(token, outcome, after, priority, unversioned, message)
  if token == 0 or token ~= r.token then return false end
  r.token = 0
  r.read_live = unversioned or (r.read_live and (outcome == RELEASE or r.keep_until ~= 0))
  if unversioned then r.keep_until = now + lease_ttl end
  priority = priority or (outcome == ACK and 0) or r.run_priority

  if outcome == ACK then
    r.failures, r.last_error = 0, ''
    if after > 0 then
      r.next_at, r.next_reason, r.next_priority = now + jitter(after, meta.requeue_jitter_percent, token), FOR_REQUEUE, priority
    end
  elseif outcome == RELEASE then
    owe(now, priority, 0, 0)
    r.fresh = r.fresh or not r.run_retry
    r.events = r.events + r.run_events
  else
    r.failures, r.last_error = r.failures + 1, message
    if outcome == TERMINAL or (meta.max_attempts > 0 and r.failures >= meta.max_attempts) then
      r.parked_until = now + meta.parked_ttl
    elseif after > 0 then
      r.next_at, r.next_reason, r.next_priority = now + after, FOR_HOLD, priority
    else
      r.next_at, r.next_reason, r.next_priority = now + backoff(token), FOR_BACKOFF, priority
    end
    after_failure()
  end
  if r.reset then r.failures = 0 end
  return true
end

local function retry(cause)
  if state() == ABSENT then return end
  if r.next_reason == FOR_HOLD then r.next_at = now end
  accept(0, 0, 0, 0, BYPASS, cause)
end

local function drop()
  clear_owed()
  r.urgent_due, r.urgent_deadline, r.urgent_reason, r.reset = 0, 0, 0, false
  r.events, r.next_at, r.next_reason, r.timer_at = 0, 0, 0, 0
  r.failures, r.parked_until, r.last_error = 0, 0, ''
end
