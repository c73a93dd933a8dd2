-- A rate limit, as Go's queue.Bucket. A bucket is the time by which all leases so far are paid for,
-- and step is the time that one lease uses up. A step of zero is no limit.

local min, max = math.min, math.max

local rate = {}

local function level(bucket, step, burst, now) return min(max(bucket, now), now + burst * step) end

-- cap returns the bucket without what it owes beyond a full burst.
function rate.cap(bucket, step, burst, now) return step == 0 and bucket or min(bucket, level(bucket, step, burst, now)) end

function rate.allows(bucket, step, burst, now)
  if step == 0 then return 2 ^ 31 end
  return math.floor((now + burst * step - level(bucket, step, burst, now)) / step)
end

-- spend returns the bucket after n leases.
function rate.spend(bucket, step, burst, now, n)
  if step == 0 or n == 0 then return bucket end
  return level(bucket, step, burst, now) + n * step
end

-- refill_at returns when an empty bucket allows a lease again, and zero for one that is not empty.
function rate.refill_at(bucket, step, burst, now)
  if rate.allows(bucket, step, burst, now) > 0 then return 0 end
  return level(bucket, step, burst, now) - (burst - 1) * step
end

return rate
