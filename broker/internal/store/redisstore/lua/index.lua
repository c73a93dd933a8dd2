-- Changes a record, and keeps the sorted sets, the turns and the groups' counts in step with it.
-- A record is loaded, opened, changed and closed. One is open at a time, and bulk.flush writes them all.
--
-- The ready set is scored by band and position, and the other sets by the key's wake time. The set timers holds
-- the ready keys and the absent keys that have a wake time. To "file" a key is to put it into these sets.

local keys, common, bulk, records, codec = use('keys'), use('common'), use('bulk'), use('records'), use('codec')
local life, bands = use('life'), use('bands')
local ABSENT, LEASED, packed = life.ABSENT, life.LEASED, records.packed

local WAKE_SET = {[ABSENT] = keys.timers, [life.WAITING] = keys.waiting, [life.READY] = keys.timers, [LEASED] = keys.leased, [life.PARKED] = keys.parked}
local FAIR_BY_GROUP = 2

-- OFFERED and BACKLOGGED tell close where a ready key goes.
local index = {OFFERED = 1, BACKLOGGED = 2}

-- r is the open record, and old says how it was filed.
local r, old = {}, {}

local function band_of(record) return record.ready and bands.of(record.priority, life.is_retry(record)) end

-- ready_filing returns the set, the member and the score of a ready key.
local function ready_filing(key, record, band)
  if record.backlogged then return keys.backlog, codec.backlog_member(record.group, band, record.due, record.position, key), 0 end
  return keys.ready, key, band * bands.WIDTH + record.position
end

local function remember(key)
  local state = life.state(r)
  old.key, old.state, old.wake, old.band, old.token, old.retrying = key, state, life.wake_at(r, state), band_of(r), r.token, state == LEASED and r.run_retry
  old.due, old.position, old.turn, old.backlogged, old.stamp, old.group, old.run_group = r.due, r.position, r.turn, r.backlogged, r.stamp, r.group, r.run_group
end

-- The last bit of a stamp says whether groups are by namespace or by name. If that has changed, the key goes
-- back to its default group.
local function restamp(q, key)
  local stamp = q.meta.groups == 0 and 0 or q.meta.group_stamp
  if stamp == 0 or r.stamp == 0 or stamp % 2 ~= r.stamp % 2 then
    r.group = stamp == 0 and '' or use('groups').default_name(q, key)
    r.run_group = r.group
  end
  r.stamp = stamp
end

-- open returns a loaded key's record, brought up to the present.
function index.open(q, key)
  codec.decode(packed[key], r)
  remember(key)
  if r.stamp ~= q.meta.group_stamp or r.stamp ~= 0 and q.meta.groups == 0 then restamp(q, key) end
  if life.advance(r, q.meta, q.now) then
    q.meta.expiries = q.meta.expiries + 1
    if q.meta.tail_until > q.now then use('tail').note(q, 'expiry', key, r.holder, codec.encode(r)) end
  end
  return r
end

-- was_retry says whether the open record was filed as a ready retry.
function index.was_retry() return bands.is_retry(old.band) end

-- filings returns the sets that should have the open record, each with its member and score.
function index.filings()
  local all = {}
  if old.wake ~= 0 then all[1] = {WAKE_SET[old.state], old.key, old.wake} end
  if old.band then all[#all + 1] = {ready_filing(old.key, old, old.band)} end
  return all
end

-- was_filed says whether a member of a set matches the open record, as the record was when it was opened.
function index.was_filed(set, member)
  if set ~= keys.ready and set ~= keys.backlog then return old.wake ~= 0 and WAKE_SET[old.state] == set end
  if not old.band then return false end
  local old_set, old_member = ready_filing(old.key, old, old.band)
  return set == old_set and member == old_member
end

local function was_counted(q) return q.meta.groups ~= 0 and old.stamp == q.meta.group_stamp end

-- recount moves the key and its run from the groups that they were counted in to those that
-- they are in now. A count can be too low, if Redis has lost the group.
local function recount(q)
  local groups = use('groups')
  if was_counted(q) then
    local g = groups.get(q, old.group)
    g.keys = math.max(0, g.keys - 1)
    if old.token ~= 0 then
      g = groups.get(q, old.run_group)
      g.leased = math.max(0, g.leased - 1)
      if g.probe == old.token and r.token ~= old.token then g.probe = 0 end
    end
  end
  if r.stamp ~= 0 then
    local g = groups.get(q, r.group)
    g.keys = g.keys + 1
    if r.token ~= 0 then
      g = groups.get(q, r.run_group)
      g.leased = g.leased + 1
    end
  end
end

local function keeps_position(q, band)
  return band == old.band and r.group == old.group and r.stamp == old.stamp and (old.turn ~= FAIR_BY_GROUP or q.meta.fair == FAIR_BY_GROUP)
end

local function leave_ready(q)
  local set, member = ready_filing(old.key, old, old.band)
  bulk.defer(set, member, false)
  if old.turn ~= 0 then
    local turns = use('turns')
    turns.leave_all(q, old.band, {turns.name_of(old.turn, old.key, old.group)}, {old.position}, 1, r.token ~= 0)
  end
  if was_counted(q) then use('group').count_ready(use('groups').get(q, old.group), old.band, old.backlogged, -1) end
end

local function enter_ready(q, band, to)
  local meta = q.meta
  if r.stamp ~= 0 then
    local group, g = use('group'), use('groups').get(q, r.group)
    r.backlogged = to == index.BACKLOGGED or (not to and not group.offers(g, meta, q.now, band))
    group.count_ready(g, band, r.backlogged, 1)
  end
  if not r.backlogged then r.turn, q.offered = meta.fair, true end
  if r.turn ~= 0 then
    local turns = use('turns')
    r.position = turns.take_all(q, band, {turns.name_of(r.turn, old.key, r.group)}, 1)[1]
  elseif not old.band then
    r.position = meta.place + 1
  end
  if r.position > meta.place then meta.place = r.position end
  bulk.defer(ready_filing(old.key, r, band))
end

-- close files the open record, and returns it packed, or false if the record is deleted. For a ready key, the
-- optional argument to is OFFERED or BACKLOGGED.
function index.close(q, to)
  local key, meta = old.key, q.meta
  life.advance(r, meta, q.now)
  local state, band = life.state(r), band_of(r)
  if state == ABSENT or meta.groups == 0 then r.stamp, r.group, r.run_group = 0, '', '' end
  if meta.groups ~= 0 then recount(q) end
  if (band or old.band) and (to or not keeps_position(q, band)) then
    if old.band then leave_ready(q) end
    r.turn, r.backlogged = 0, false
    if band then enter_ready(q, band, to) end
  end

  local wake = life.wake_at(r, state)
  if wake ~= old.wake or state ~= old.state then
    if old.wake ~= 0 then bulk.defer(WAKE_SET[old.state], key, false) end
    if wake ~= 0 then
      bulk.defer(WAKE_SET[state], key, wake)
      common.wake_by(q, wake)
    end
  end
  local retrying = state == LEASED and r.run_retry
  if retrying ~= old.retrying then meta.retrying = math.max(0, meta.retrying + (retrying and 1 or -1)) end

  local raw = (state ~= ABSENT or wake ~= 0) and codec.encode(r)
  if raw ~= packed[key] then
    packed[key] = raw
    bulk.defer(keys.records, key, raw)
  end
  return raw
end

return index
