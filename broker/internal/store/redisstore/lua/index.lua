-- Keeps the sorted sets in step with the records. A record is loaded, opened,
-- changed and closed; flush then writes all changes with one command a set.
--
-- READY is scored by band and place, and the other sets by when the key wakes.
-- TIMERS has the ready and the absent keys that do. No key wakes before meta.wake.

local WAKE_SET = {[ABSENT] = TIMERS, [IS_WAITING] = WAITING, [IS_READY] = TIMERS, [IS_LEASED] = LEASED, [IS_PARKED] = PARKED}

-- records has the packed records that were loaded, and false for an unknown key.
local records = {}
-- changes has, for each Redis key, the members' new values, and false to remove one.
local changes = {[RECORDS] = {}, [READY] = {}, [WAITING] = {}, [LEASED] = {}, [PARKED] = {}, [TIMERS] = {}}
local dirty = false
local fair = meta.fair == 1
-- entered says that a key became ready or changed its band.
local entered = false

local function load(keys)
  if #keys == 0 then return end
  local found = call('HMGET', RECORDS, unpack(keys))
  for i = 1, #keys do
    local key = keys[i]
    if records[key] == nil then records[key] = found[i] end
  end
end

local function band() return (100 - r.priority) * 2 + (is_retry() and 1 or 0) end

-- Where the open record was filed.
local old_state, old_wake, old_band, old_retrying

local function open(key)
  decode(records[key])
  old_state = state()
  old_wake, old_band, old_retrying = wake_at(old_state), r.ready and band(), r.token ~= 0 and r.run_retry
  advance()
  if activities and old_state == IS_LEASED and r.token == 0 then note(LEASE_EXPIRED, key, r.holder, encode()) end
end

local function refile_ready(key, new_band)
  if old_band and r.turn then leave_turn(key, old_band, r.place, r.token ~= 0) end
  r.turn = new_band and fair
  if not new_band then
    changes[READY][key] = false
    return
  end
  if fair then r.place = take_turn(key, new_band) elseif not old_band then r.place = meta.place + 1 end
  if r.place > meta.place then meta.place = r.place end
  changes[READY][key], entered = new_band * BAND_WIDTH + r.place, true
end

local function wake_by(t)
  if meta.wake == 0 or t < meta.wake then meta.wake, hint = t, true end
end

local function close(key)
  dirty = true
  advance()
  local new_band = r.ready and band()
  if new_band ~= old_band then refile_ready(key, new_band) end

  local s = state()
  local wake = wake_at(s)
  if wake ~= old_wake or s ~= old_state then
    if old_wake ~= 0 then changes[WAKE_SET[old_state]][key] = false end
    if wake ~= 0 then
      changes[WAKE_SET[s]][key] = wake
      wake_by(wake)
    end
  end
  local retrying = s == IS_LEASED and r.run_retry
  if retrying ~= old_retrying then meta.retrying = meta.retrying + (retrying and 1 or -1) end

  local raw = (s ~= ABSENT or wake ~= 0) and encode()
  if raw ~= records[key] then records[key], changes[RECORDS][key] = raw, raw end
end

-- Redis keeps a small hash or set as a list, which it searches from the start for each
-- member of a command. One long member turns it into a real one, until it is empty.
local SMALL_BATCH, LONG_MEMBER = 16, string.rep('\0', 65)

local function remove_all(name, members, n)
  if n > 0 then call(name == RECORDS and 'HDEL' or 'ZREM', name, unpack(members, 1, n)) end
end

-- put_all takes n values: fields and records in turn, or scores and keys.
local function put_all(name, list, n)
  if n > 2 * SMALL_BATCH and name == RECORDS then
    call('HSET', name, LONG_MEMBER, '', unpack(list, 1, n))
    call('HDEL', name, LONG_MEMBER)
  elseif n > 2 * SMALL_BATCH then
    call('ZADD', name, 0, LONG_MEMBER, unpack(list, 1, n))
    call('ZREM', name, LONG_MEMBER)
  elseif n > 0 then
    call(name == RECORDS and 'HSET' or 'ZADD', name, unpack(list, 1, n))
  end
end

local function flush()
  if not dirty then return end
  for name, members in pairs(changes) do
    if next(members) then
      -- A hash takes its field first, and a sorted set its score.
      local member_at = name == RECORDS and 1 or 2
      local set, removed, n, m = {}, {}, 0, 0
      for member, value in pairs(members) do
        if value then
          set[n + member_at], set[n + 3 - member_at], n = member, value, n + 2
        else
          m = m + 1
          removed[m] = member
        end
      end
      put_all(name, set, n)
      remove_all(name, removed, m)
      changes[name] = {}
    end
  end
  flush_turns()
  dirty = false
end

-- tick advances up to BATCH_SIZE keys whose time has come.
local function tick()
  if meta.wake == 0 or meta.wake > now then return end
  flush()
  local sets, due = {LEASED, TIMERS, PARKED, WAITING}, {}
  for _, set in ipairs(sets) do
    for _, key in ipairs(call('ZRANGE', set, '-inf', now, 'BYSCORE', 'LIMIT', 0, BATCH_SIZE - #due)) do due[#due + 1] = key end
  end
  load(due)
  for _, key in ipairs(due) do
    open(key)
    close(key)
  end
  flush()
  local wake = 0
  for _, set in ipairs(sets) do wake = earliest(wake, tonumber(call('ZRANGE', set, 0, 0, 'WITHSCORES')[2] or 0)) end
  meta.wake = wake
end

-- commit is finish for a script that changes records.
local function commit()
  flush()
  hint = hint or (entered and call('EXISTS', READY) == 1)
  if activities and activities[1] then publish() end
  return finish()
end
