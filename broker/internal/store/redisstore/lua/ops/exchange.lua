-- Renews, settles, ticks and leases.
--
-- Arguments  ["key"] to renew, and their "tokens"; ["key"] to settle, their "tokens",
--            and for each an OUTCOME, or nothing for a bare ack, as ["outcome"];
--            ["resource" "version"]; ["holder"]; "takers", a byte for each, which is
--            its holder's index. Tokens are a list of numbers in MessagePack.
-- Result     ttl last for each renewal; "settled", a byte for each outcome; "ran",
--            the age of each one's lease; now; paused; wake; ttl last of the new leases;
--            their ["key"] and ["record"], and how long they "waited" while ready;
--            ["resource" "version"]. The durations are lists of numbers, like the tokens.

-- result, after, priority, whether that is set, unversioned, error
local OUTCOME = '<BI7bBBI2c0'

local renewing, renewal_tokens, settling, tokens, outcomes = texts(), texts(), texts(), texts(), texts()
local written, holders, takers = texts(), texts(), text()

load(renewing)
for i = 1, #renewing do
  open(renewing[i])
  local ttl, last = renew(renewal_tokens[i])
  close(renewing[i])
  put_number(ttl)
  put_bool(last)
end
flush()

raise_versions(written)
load(settling)
local ran = {}
local plain = ack_plain(settling, tokens, outcomes, ran)
local settled, results = {string.rep('\1', plain)}, {[0] = plain, 0, 0, 0}
for i = plain + 1, #settling do
  local outcome, after, priority, has_priority, unversioned, message = ACK, 0, 0, 0, 0, ''
  if outcomes[i] ~= '' then outcome, after, priority, has_priority, unversioned, message = unpack_at(OUTCOME, outcomes[i]) end
  open(settling[i])
  local counted = settle(tokens[i], outcome, after, has_priority == 1 and priority, unversioned == 1, message)
  ran[i] = counted and now - r.started or 0
  close(settling[i])
  if activities and counted then
    note(outcome == ACK and RUN_ACKED or outcome == RELEASE and RUN_RELEASED or RUN_NACKED, settling[i], r.holder, records[settling[i]])
  end
  settled[#settled + 1], results[outcome] = counted and '\1' or '\0', results[outcome] + (counted and 1 or 0)
end
put_text(table.concat(settled))
put_texts(ran)
meta.acks, meta.nacks, meta.releases = meta.acks + results[0], meta.nacks + results[1] + results[2], meta.releases + results[3]

-- A free slot is news to a broker whose takers went without.
if meta.max_in_flight + meta.retry_max_in_flight > 0 and #settling > 0 then entered = true end
tick()
flush()

local paused, keys, leases, waited = meta.paused == 1, {}, {}, {}
if not paused and #takers > 0 then
  local all, retries = allows()
  local retried
  keys, retried = pick_all(min(#takers, all), retries, meta.leases)
  if #keys > 0 then
    local before_these = max(meta.token, now - 1)
    for _, i in ipairs(start_plain(keys, before_these, holders, takers, waited)) do
      open(keys[i])
      start(before_these + i, holders[byte(takers, i) + 1])
      close(keys[i])
    end
    flush()
    for i = 1, #keys do leases[i] = records[keys[i]] end
    for i = 1, activities and #keys or 0 do note(LEASE_GRANTED, keys[i], holders[byte(takers, i) + 1], leases[i]) end
    meta.token, meta.leases = before_these + #keys, meta.leases + #keys
    spend('rate', #keys)
    spend('retry_rate', retried)
  end
end

local wake = meta.wake
if not paused and #keys < #takers and meta.rate_step + meta.retry_rate_step > 0 and call('EXISTS', READY) == 1 then
  wake = earliest(wake, earliest(refill_at('rate'), refill_at('retry_rate')))
end
local ttl, last = first_term()
result[#result + 1] = pack('<ddddd', now, paused and 1 or 0, wake, ttl, last and 1 or 0)
put_texts(keys)
put_texts(leases)
put_texts(waited)
put_texts(#keys > 0 and call('HGETALL', VERSIONS) or {})
return commit()
