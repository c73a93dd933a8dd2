-- The queue-wide limits on leases, as Go's queue.Usage.

local keys, common, rate = use('keys'), use('common'), use('rate')

local limits = {}

-- allows returns how many leases the limits allow, and how many of them may be retries.
function limits.allows(q)
  local m, now = q.meta, q.now
  m.rate_bucket = rate.cap(m.rate_bucket, m.rate_step, m.rate_burst, now)
  m.retry_rate_bucket = rate.cap(m.retry_rate_bucket, m.retry_rate_step, m.retry_rate_burst, now)
  local all, retries = rate.allows(m.rate_bucket, m.rate_step, m.rate_burst, now), rate.allows(m.retry_rate_bucket, m.retry_rate_step, m.retry_rate_burst, now)
  if m.max_in_flight > 0 then all = math.min(all, m.max_in_flight - redis.call('ZCARD', keys.leased)) end
  if m.retry_max_in_flight > 0 then retries = math.min(retries, m.retry_max_in_flight - m.retrying) end
  return all, retries
end

function limits.spend(q, leases, retries)
  local m = q.meta
  m.rate_bucket = rate.spend(m.rate_bucket, m.rate_step, m.rate_burst, q.now, leases)
  m.retry_rate_bucket = rate.spend(m.retry_rate_bucket, m.retry_rate_step, m.retry_rate_burst, q.now, retries)
end

-- refill_at returns when a rate that is used up next allows a lease, or zero.
function limits.refill_at(q)
  local m = q.meta
  return common.earliest(rate.refill_at(m.rate_bucket, m.rate_step, m.rate_burst, q.now),
    rate.refill_at(m.retry_rate_bucket, m.retry_rate_step, m.retry_rate_burst, q.now))
end

return limits
