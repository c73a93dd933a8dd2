-- Renews, settles, ticks and leases.
--
-- Arguments  ["key"] to renew; ["key"] to settle; ["resource" "version"];
--            ["holder"]; "takers", a byte for each, which is its holder's index;
--            then a token for each renewal, and an OUTCOME for each key to settle
-- Result     ttl last for each renewal; "settled", a byte for each outcome; now;
--            paused; wake; ["key" ttl last "record"]; ["resource" "version"]

-- token, result, after, priority, whether that is set, unversioned, error
local OUTCOME = '<I7BI7bBBI2c0'
local OLDEST_EVERY = 10

local renewing, settling, written, holders, takers = texts(), texts(), texts(), texts(), text()

load(renewing)
for i = 1, #renewing do
  open(renewing[i])
  local ttl, last = renew(number())
  close(renewing[i])
  put_number(ttl)
  put_bool(last)
end

raise_versions(written)
load(settling)
local settled, results = {}, {[0] = 0, 0, 0, 0}
for i = 1, #settling do
  local token, outcome, after, priority, has_priority, unversioned, message
  token, outcome, after, priority, has_priority, unversioned, message, at = unpack_at(OUTCOME, args, at)
  open(settling[i])
  if settle(token, outcome, after, has_priority == 1 and priority, unversioned == 1, message) then
    settled[i], results[outcome] = 1, results[outcome] + 1
  else
    settled[i] = 0
  end
  close(settling[i])
end
put_text(string.char(unpack(settled)))
meta.acks, meta.nacks, meta.releases = meta.acks + results[0], meta.nacks + results[1] + results[2], meta.releases + results[3]

-- A free slot is news to a broker whose takers went without. tick may flush the
-- changes, so look first.
if meta.max_in_flight + meta.retry_max_in_flight > 0 and next(changes[LEASED]) then entered = true end
tick()
flush()

local paused, leased, retried, deliveries = meta.paused == 1, 0, 0, {}
if not paused and #takers > 0 then
  cap('rate')
  cap('retry_rate')
  local all, retries = allows()
  local wanted, token, before_these = min(#takers, all), max(meta.token, now - 1), meta.leases
  while leased < wanted do
    local key, retrying = pick(retried < retries, (before_these + leased + 1) % OLDEST_EVERY == 0, wanted - leased)
    if not key then break end
    leased, token = leased + 1, token + 1
    if retrying then retried = retried + 1 end
    open(key)
    local ttl, last = start(token, holders[string.byte(takers, leased) + 1])
    close(key)
    local raw = records[key]
    deliveries[leased] = pack('<I4c0ddI4c0', #key, key, ttl, last and 1 or 0, #raw, raw)
  end
  if leased > 0 then meta.token, meta.leases = token, before_these + leased end
  spend('rate', leased)
  spend('retry_rate', retried)
  flush()
end

local wake = meta.wake
if not paused and leased < #takers and meta.rate_step + meta.retry_rate_step > 0 and call('EXISTS', READY) == 1 then
  wake = earliest(wake, earliest(refill_at('rate'), refill_at('retry_rate')))
end
put_number(now)
put_bool(paused)
put_number(wake)
put_number(leased)
result[#result + 1] = table.concat(deliveries)
local versions = leased > 0 and call('HGETALL', VERSIONS) or {}
put_number(#versions)
for i = 1, #versions do put_text(versions[i]) end
return commit()
