-- Applies renewals and outcomes.

local bulk, records, plain = use('bulk'), use('records'), use('plain')

-- result, after, priority, whether that is set, unversioned, how long to hold the group, error.
local OUTCOME = '<BI7bBBI7I2c0'

local ACTIVITIES, TOTALS = {[0] = 'ack', 'nack', 'nack', 'release'}, {[0] = 'acks', 'nacks', 'nacks', 'releases'}

local settling = {}

-- renew writes the ttl of each lease, and whether that term is its last.
function settling.renew(q, renewing, tokens, output)
  if #renewing == 0 then return end
  local index, life = use('index'), use('life')
  records.load(renewing)
  for i, key in ipairs(renewing) do
    local ttl, last = life.renew(index.open(q, key), q.meta, q.now, tokens[i])
    index.close(q)
    output.number(ttl)
    output.flag(last)
  end
  bulk.flush(q)
end

-- decode takes nil for a bare ack.
local function decode(raw, o)
  local priority, has_priority, unversioned
  o.result, o.after, priority, has_priority, unversioned, o.hold_group, o.error = struct.unpack(OUTCOME, raw or struct.pack(OUTCOME, 0, 0, 0, 0, 0, 0, 0, ''))
  o.priority, o.unversioned, o.excused, o.sit_out = has_priority == 1 and priority, unversioned == 1, false, 0
end

-- settle returns the age of the lease, or nil if the token is stale.
local function settle(q, key, token, o)
  local index, life, meta = use('index'), use('life'), q.meta
  local r = index.open(q, key)
  if not life.holds(r, token) then
    index.close(q)
    return nil
  end
  if r.stamp ~= 0 then use('group').settle(use('groups').get(q, r.run_group), meta, q.now, key, token, o) end
  life.settle(r, meta, q.now, o)
  if meta.interrupt_mark ~= 0 then use('interrupts').settled(q, key, token, life.state(r) ~= life.ABSENT) end
  local raw = index.close(q)
  meta[TOTALS[o.result]] = meta[TOTALS[o.result]] + 1
  if meta.tail_until > q.now then use('tail').note(q, ACTIVITIES[o.result], key, r.holder, raw) end
  return q.now - r.started
end

-- settle_all writes "settled", a byte for each outcome, and ["ran"], the age of each one's lease.
function settling.settle_all(q, settled_keys, tokens, bare_acks, outcomes, output)
  local ran, o = {}, {}
  local done = plain.ack(q, settled_keys, tokens, bare_acks, ran)
  records.load(settled_keys, done)
  local settled = {string.rep('\1', done)}
  for i = done + 1, #settled_keys do
    decode(outcomes[i - bare_acks], o)
    local age = settle(q, settled_keys[i], tokens[i], o)
    ran[i], settled[#settled + 1] = age or 0, age and '\1' or '\0'
  end
  output.text(table.concat(settled))
  output.list(ran)
end

return settling
