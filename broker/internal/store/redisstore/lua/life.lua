-- The life of a key: the state machine of Go's queue.Record, which gives the reason for each step.
-- Each function takes a record that codec.lua has decoded, and reads no Redis key.

local common, terms = use('common'), use('terms')
local earliest, min, max, floor = common.earliest, math.min, math.max, math.floor

local ABSENT, WAITING, READY, LEASED, PARKED = 0, 1, 2, 3, 4
local FOR_THROTTLE, FOR_DEBOUNCE, FOR_BACKOFF, FOR_HOLD, FOR_REQUEUE = 2, 3, 4, 5, 6
local WAIT, BYPASS, RESET = -1, 0, 1
local ACK, NACK, TERMINAL, RELEASE = 0, 1, 2, 3

local life = {
  ABSENT = ABSENT, WAITING = WAITING, READY = READY, LEASED = LEASED, PARKED = PARKED,
  BYPASS = BYPASS, ACK = ACK, NACK = NACK, RELEASE = RELEASE,
}

function life.state(r)
  if r.token ~= 0 then return LEASED end
  if r.parked_until ~= 0 then return PARKED end
  if r.ready then return READY end
  if r.due ~= 0 or r.next_at ~= 0 or r.timer_at ~= 0 then return WAITING end
  return ABSENT
end

function life.is_retry(r) return r.failures > 0 and not r.fresh end

function life.holds(r, token) return token ~= 0 and token == r.token end

local function failing(r) return r.failures > 0 or r.next_reason == FOR_BACKOFF or r.next_reason == FOR_HOLD end

function life.wake_at(r, state)
  if state == LEASED then return r.expires end
  if state == READY then return earliest(r.next_at, r.timer_at) end
  if state == PARKED then return earliest(r.parked_until, r.timer_at) end
  if state == ABSENT then return max(r.not_before, r.keep_until) end
  if r.next_reason == FOR_HOLD then return max(r.next_at, r.not_before) end
  local run = earliest(r.due, r.next_at)
  if r.timer_at ~= 0 and (r.timer_backoff ~= WAIT or not failing(r)) then run = earliest(run, r.timer_at) end
  return max(run, r.not_before)
end

local function jitter(duration, percent, token)
  local share = token % 1048576 * 648055 % 1048576 / 1048576
  return duration + floor(duration * percent / 100 * share)
end

local function backoff(policy, failures, token)
  return jitter(min(policy.initial_delay * 2 ^ min(failures - 1, 62), policy.max_delay), policy.jitter_percent, token)
end

local function add_to_window(due, deadline, reason, at, quiet, limit)
  if due ~= 0 and due <= at then return due, deadline, reason end
  if due == 0 or at + limit < deadline then deadline, reason = at + limit, FOR_THROTTLE end
  if at + quiet > deadline then return deadline, deadline, reason end
  return at + quiet, deadline, quiet < limit and FOR_DEBOUNCE or reason
end

local function owe(r, at, priority, quiet, limit)
  if r.due == 0 or priority > r.priority then r.priority = priority end
  if not r.ready then r.due, r.deadline, r.reason = add_to_window(r.due, r.deadline, r.reason, at, quiet, limit) end
end

local function clear_owed(r)
  r.due, r.deadline, r.reason, r.priority, r.fresh, r.ready = 0, 0, 0, 0, false, false
end

local function arrive(r, at, priority, mode, quiet, limit)
  if mode == WAIT and r.parked_until ~= 0 then return false end
  r.events = r.events + 1
  if mode == WAIT and r.token == 0 and failing(r) then
    if r.next_at ~= 0 then r.next_priority = max(r.next_priority, priority) end
    if r.due ~= 0 then r.priority = max(r.priority, priority) end
    return true
  end

  local merged = r.due ~= 0
  owe(r, at, priority, quiet, limit)
  if mode == WAIT then return merged end
  r.fresh = true
  if r.token ~= 0 then
    r.urgent_due, r.urgent_deadline, r.urgent_reason = add_to_window(r.urgent_due, r.urgent_deadline, r.urgent_reason, at, quiet, limit)
    r.reset = r.reset or mode == RESET
    return merged
  end
  r.parked_until = 0
  if mode == RESET then r.failures = 0 end
  return merged
end

-- accept applies an event, and returns whether it joined a run or a timer that was already coming.
function life.accept(r, now, quiet, limit, delay, priority, mode, cause)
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
  return arrive(r, now, priority, mode, quiet, limit)
end

local function count_failure(r, at)
  r.failures = r.failures + 1
  if r.failures == 1 or r.failing_since == 0 then r.failing_since = at end
end

local function gives_up(r, policy, now)
  return (policy.max_attempts > 0 or policy.give_up_after > 0) and r.failures >= policy.max_attempts and
    (policy.give_up_after == 0 or r.failing_since + policy.give_up_after <= now)
end

local function after_failure(r)
  if r.urgent_due ~= 0 then
    r.due, r.deadline, r.reason, r.parked_until = r.urgent_due, r.urgent_deadline, r.urgent_reason, 0
  elseif r.parked_until ~= 0 then
    clear_owed(r)
    r.events = 0
  elseif r.due ~= 0 then
    r.next_priority = max(r.next_priority, r.priority)
    clear_owed(r)
  end
end

local function expire(r, policy)
  count_failure(r, r.expires)
  r.last_error, r.read_live = 'lease expired: no outcome or renewal from ' .. r.holder, true
  r.keep_until = r.expires + policy.lease_ttl
  r.next_at, r.next_reason, r.next_priority = r.expires + backoff(policy, r.failures, r.token), FOR_BACKOFF, r.run_priority
  r.token = 0
  after_failure(r)
  if r.reset then r.failures = 0 end
end

-- advance expires the lease, ends parking, fires timers and makes the key ready, if those are due by now. It
-- returns whether a lease expired.
function life.advance(r, policy, now)
  local expired = r.token ~= 0 and r.expires <= now
  if expired then expire(r, policy) end
  if r.parked_until ~= 0 and r.parked_until <= now then r.parked_until, r.failures, r.last_error = 0, 0, '' end
  local at = r.timer_at
  if at ~= 0 and at <= now then
    r.timer_at = 0
    arrive(r, at, r.timer_priority, r.timer_backoff, 0, 0)
  end
  at = r.next_at
  if at ~= 0 and at <= now then
    owe(r, at, r.next_priority, 0, 0)
    if r.next_reason == FOR_HOLD then r.due = at end
    r.next_at, r.next_reason = 0, 0
  end
  at = r.not_before
  if at ~= 0 and at <= now then
    if r.due ~= 0 then r.due = max(r.due, at) end
    r.not_before = 0
  end
  if r.failing_since ~= 0 and (r.failures == 0 or policy.give_up_after == 0) then r.failing_since = 0 end
  if r.keep_until <= now then r.keep_until = 0 end
  at = r.due
  if at ~= 0 and at <= now and r.token == 0 and r.not_before == 0 and r.next_reason ~= FOR_HOLD then
    r.ready, r.deadline, r.reason = true, at, 0
  end
  return expired
end

-- renew returns the lease's time to live, zero for a stale token, and whether that term is its last.
function life.renew(r, policy, now, token)
  if not life.holds(r, token) then return 0, false end
  local expires, last = terms.next_end(policy, now, r.started)
  r.expires = max(r.expires, expires)
  return r.expires - now, last
end

function life.start(r, policy, now, token, holder)
  r.token, r.holder, r.started, r.expires, r.run_group = token, holder, now, terms.next_end(policy, now, now), r.group
  r.run_priority, r.run_retry, r.run_events = r.priority, life.is_retry(r), r.events
  r.urgent_due, r.urgent_deadline, r.urgent_reason, r.reset = 0, 0, 0, false
  clear_owed(r)
  r.next_at, r.next_reason, r.events = 0, 0, 0
  if policy.min_interval > 0 then r.not_before = now + policy.min_interval end
end

-- settle applies the outcome of the key's run. o has the fields of Go's queue.Outcome, and its
-- priority is false if it sets none.
function life.settle(r, policy, now, o)
  local token, result = r.token, o.result
  r.token = 0
  r.read_live = o.unversioned or (r.read_live and (result == RELEASE or r.keep_until ~= 0))
  if o.unversioned then r.keep_until = now + policy.lease_ttl end
  local priority = o.priority or (result == ACK and 0) or r.run_priority

  if result == ACK then
    r.failures, r.last_error = 0, ''
    if o.after > 0 then
      r.next_at, r.next_reason, r.next_priority = now + jitter(o.after, policy.requeue_jitter_percent, token), FOR_REQUEUE, priority
    end
  elseif result == RELEASE then
    owe(r, now, priority, 0, 0)
    r.fresh = r.fresh or not r.run_retry
    r.events = r.events + r.run_events
  else
    r.last_error = o.error
    if not o.excused then count_failure(r, now) end
    if result == TERMINAL or (not o.excused and gives_up(r, policy, now)) then
      r.parked_until = now + policy.parked_ttl
    elseif o.after > 0 then
      r.next_at, r.next_reason, r.next_priority = now + o.after, FOR_HOLD, priority
    else
      r.next_at, r.next_reason, r.next_priority = now + o.sit_out + backoff(policy, max(r.failures, 1), token), FOR_BACKOFF, priority
    end
    after_failure(r)
  end
  if r.reset then r.failures = 0 end
end

function life.retry(r, now, cause)
  if life.state(r) == ABSENT then return end
  if r.next_reason == FOR_HOLD then r.next_at = now end
  life.accept(r, now, 0, 0, 0, 0, BYPASS, cause)
end

function life.drop(r)
  clear_owed(r)
  r.urgent_due, r.urgent_deadline, r.urgent_reason, r.reset = 0, 0, 0, false
  r.events, r.next_at, r.next_reason, r.timer_at = 0, 0, 0, 0
  r.failures, r.parked_until, r.last_error = 0, 0, ''
end

return life
