-- The requests to stop a run, as Go's queue.Interruptions. They are apart from the records, in a
-- hash that brokers of the first release ignore. meta.interrupt_mark changes with each request, and is
-- zero while the hash is empty.

local keys = use('keys')

-- how many runs in a row were superseded; the token of the run that is asked to stop, or zero; why; its holder
local ENTRY = '<BI7BBc0'
local SUPERSEDED, CANCELLED, MAX_IN_A_ROW = 1, 2, 3

local interrupts = {}

local function get(key)
  local raw = redis.call('HGET', keys.interrupts, key)
  if not raw then return 0, 0, 0 end
  return struct.unpack(ENTRY, raw)
end

local function set(key, in_a_row, token, reason, holder)
  redis.call('HSET', keys.interrupts, key, struct.pack(ENTRY, in_a_row, token, reason, #holder, holder))
end

local function forget(q, key)
  redis.call('HDEL', keys.interrupts, key)
  if redis.call('EXISTS', keys.interrupts) == 0 then q.meta.interrupt_mark = 0 end
end

local function request(q, key, r, reason)
  local in_a_row, token, earlier_reason = get(key)
  if r.token == 0 or (token == r.token and earlier_reason >= reason) then return end
  if reason == SUPERSEDED then
    if in_a_row >= MAX_IN_A_ROW then return end
    in_a_row = in_a_row + 1
  end
  set(key, in_a_row, r.token, reason, r.holder)
  q.meta.interrupt_mark, q.hint = math.max(q.now, q.meta.interrupt_mark + 1), true
end

function interrupts.supersede(q, key, r) request(q, key, r, SUPERSEDED) end

function interrupts.cancel(q, key, r) request(q, key, r, CANCELLED) end

-- settled is called after a run's outcome. remains says whether the key is still in the queue.
function interrupts.settled(q, key, token, remains)
  local in_a_row, asked_token, reason = get(key)
  if asked_token == token and reason == SUPERSEDED and remains then
    set(key, in_a_row, 0, 0, '')
  elseif in_a_row + asked_token > 0 then
    forget(q, key)
  end
end

-- forget_absent clears away the entries of keys that have left without an outcome.
function interrupts.forget_absent(q)
  local all = redis.call('HGETALL', keys.interrupts)
  for i = 1, #all, 2 do
    if redis.call('HEXISTS', keys.records, all[i]) == 0 then forget(q, all[i]) end
  end
  if #all == 0 then q.meta.interrupt_mark = 0 end
end

return interrupts
