-- Renews and settles leases, expires others, makes due keys ready, accepts events, and leases.
--
-- It is an operation with extra arguments: check_room, the events, and their read versions. If check_room is
-- set and the events might exceed maxKeys, neither they nor their versions are stored.
--
-- Arguments  ["key"] to renew, and their [token]; ["key"] to settle, and their [token]; how many of the first
--            are bare acks of different keys, and the ["outcome"] of each other, which settling.lua reads;
--            ["resource" "version"]; ["holder"]; "requesters", a byte for each, which is its holder's index;
--            the interrupt mark that the broker has seen
-- Result     ttl last for each renewal; "settled", a byte for each outcome; [ran], the age of each
--            one's lease; whether it took the events; whether no key is offered;
--            paused; wake; whether to read live; ttl last of the new leases; their start; the
--            token before theirs; their ["key"], and the ["record"] that each had while ready; ["resource" "version"];
--            the interrupt mark; ["key" "entry"] of interrupts.lua, unless the broker has seen that mark

local keys, common, terms = use('keys'), use('common'), use('terms')
local settling, leasing, commit = use('settling'), use('leasing'), use('commit')

local function wake_at(q, granted, wanted, offers)
  local meta = q.meta
  local wake = common.earliest(meta.wake, granted.again_at)
  if #granted.keys < wanted and meta.rate_step + meta.retry_rate_step > 0 and offers then
    return common.earliest(wake, use('limits').refill_at(q))
  end
  return wake
end

return function(q, input, output, check_room, event_keys, events, distinct, event_versions)
  local meta = q.meta
  local renewing, renewal_tokens = input.list(), input.list()
  local settled_keys, tokens, bare_acks, outcomes = input.list(), input.list(), input.number(), input.list()
  local written, holders, requesters, mark_seen = input.list(), input.list(), input.text(), input.number()

  settling.renew(q, renewing, renewal_tokens, output)
  if written[1] then use('versions').raise(written) end
  settling.settle_all(q, settled_keys, tokens, bare_acks, outcomes, output)
  -- An outcome frees room under maxInFlight, so wake other brokers, whose workers may be waiting for that.
  if meta.max_in_flight + meta.retry_max_in_flight > 0 and settled_keys[1] then q.offered = true end
  if meta.wake ~= 0 and meta.wake <= q.now then use('tick')(q) end
  use('bulk').flush(q)

  local wanted = meta.paused == 1 and 0 or #requesters
  local granted = leasing.none(q, holders, requesters)
  local took_events = #event_keys > 0 and (not check_room or redis.call('HLEN', keys.records) + #event_keys <= meta.max_keys)
  if took_events and event_versions and event_versions[1] then use('versions').raise(event_versions) end
  if took_events then use('arrivals')(q, granted, wanted, event_keys, events, distinct) else leasing.grant(q, granted, wanted) end
  commit(q)
  local offers = redis.call('EXISTS', keys.ready) == 1

  local expires, last = terms.next_end(meta, q.now, q.now)
  output.flag(took_events)
  output.flag(not offers)
  output.flag(meta.paused == 1)
  output.number(wake_at(q, granted, wanted, offers))
  output.flag(meta.read_live_until > q.now)
  output.number(expires - q.now)
  output.flag(last)
  output.number(q.now)
  output.number(granted.token_before)
  output.list(granted.keys)
  output.list(granted.records)
  output.list(granted.keys[1] and redis.call('HGETALL', keys.versions) or {})
  output.number(meta.interrupt_mark)
  output.list(meta.interrupt_mark ~= mark_seen and meta.interrupt_mark ~= 0 and redis.call('HGETALL', keys.interrupts) or {})
end
