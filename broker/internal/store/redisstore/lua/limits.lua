-- The queue-wide limits on leases, as in package queue's Usage. A rate is named by
-- its fields in meta: name_step, name_burst and name_bucket.

local UNLIMITED = 2 ^ 31

local function level(rate)
  return min(max(meta[rate .. '_bucket'], now), now + meta[rate .. '_burst'] * meta[rate .. '_step'])
end

local function cap(rate)
  if meta[rate .. '_step'] ~= 0 then meta[rate .. '_bucket'] = min(meta[rate .. '_bucket'], level(rate)) end
end

local function rate_allows(rate)
  local step = meta[rate .. '_step']
  if step == 0 then return UNLIMITED end
  return floor((now + meta[rate .. '_burst'] * step - level(rate)) / step)
end

local function spend(rate, n)
  local step = meta[rate .. '_step']
  if step ~= 0 and n > 0 then meta[rate .. '_bucket'] = level(rate) + n * step end
end

local function refill_at(rate)
  if rate_allows(rate) > 0 then return 0 end
  return level(rate) - (meta[rate .. '_burst'] - 1) * meta[rate .. '_step']
end

-- allows returns how many leases the limits allow, and how many may be retries.
local function allows()
  cap('rate')
  cap('retry_rate')
  local all, retries = rate_allows('rate'), rate_allows('retry_rate')
  if meta.max_in_flight > 0 then all = min(all, meta.max_in_flight - call('ZCARD', LEASED)) end
  if meta.retry_max_in_flight > 0 then retries = min(retries, meta.retry_max_in_flight - meta.retrying) end
  return all, retries
end
