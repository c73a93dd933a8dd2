-- Keeps an entry for each key that has run lately. The scripts read only the revision at the start of an entry,
-- and Go reads the rest.
--
-- Scripts that use this have four more KEYS, which historySuffixes in history.go names: the entries, and
-- their keys by when they were written, by heat, and by until when they loop.

local common = use('common')

local ENTRIES, BY_AGE, BY_HEAT, LOOPS = unpack(KEYS, #KEYS - 4, #KEYS - 1)
local REVISION, REVISION_BYTES = '<I4', 4

local history = {}

-- size_of is Go's HistoryEntry.Size.
local function size_of(key, entry)
  if not entry then return 0 end
  local data = #entry - REVISION_BYTES
  return 5 * #key + data + math.floor(data / 4) + 400
end

local function clear(q)
  redis.call('UNLINK', ENTRIES, BY_AGE, BY_HEAT, LOOPS)
  q.meta.history_size = 0
end

local function call_with(command, key, list)
  if list[1] then return redis.call(command, key, unpack(list)) end
  return {}
end

local function add(list, first, second) list[#list + 1], list[#list + 2] = first, second end

-- evict removes the oldest entries until the rest fit in max_size. If that is too many for one script, it
-- deletes the whole history.
local function evict(q, max_size)
  local meta, step = q.meta, 32
  for _ = 1, 2 * common.BATCH_SIZE, step do
    if meta.history_size <= max_size then return end
    local oldest = redis.call('ZRANGE', BY_AGE, 0, step - 1)
    local evicted, entries = {}, call_with('HMGET', ENTRIES, oldest)
    for i, key in ipairs(oldest) do
      if meta.history_size <= max_size then break end
      evicted[i], meta.history_size = key, meta.history_size - size_of(key, entries[i])
    end
    call_with('HDEL', ENTRIES, evicted)
    for _, set in ipairs({BY_AGE, BY_HEAT, LOOPS}) do call_with('ZREM', set, evicted) end
  end
  if meta.history_size > max_size then clear(q) end
end

-- write replaces the entries that have the expected revisions, and returns the keys of the others.
function history.write(q, updated, expected, entries, heats, loops_until, max_size)
  local meta, count = q.meta, redis.call('HLEN', ENTRIES)
  -- If Redis has lost the entries, their ages or their total size, the size can no longer be bounded, so start
  -- again.
  if count ~= redis.call('ZCARD', BY_AGE) or (count == 0) ~= (meta.history_size == 0) then clear(q) end

  local found, now = call_with('HMGET', ENTRIES, updated), string.format('%.0f', q.now)
  local stale, fields, ages, hot, looping, calm = {}, {}, {}, {}, {}, {}
  for i, key in ipairs(updated) do
    local old = found[i]
    if (old and struct.unpack(REVISION, old) or 0) == expected[i] then
      meta.history_size = meta.history_size + size_of(key, entries[i]) - size_of(key, old)
      add(fields, key, entries[i])
      add(ages, now, key)
      add(hot, -heats[i], key)
      if loops_until[i] ~= 0 then add(looping, loops_until[i], key) elseif old then calm[#calm + 1] = key end
    else
      stale[#stale + 1] = key
    end
  end
  call_with('HSET', ENTRIES, fields)
  call_with('ZADD', BY_AGE, ages)
  call_with('ZADD', BY_HEAT, hot)
  call_with('ZADD', LOOPS, looping)
  call_with('ZREM', LOOPS, calm)
  evict(q, max_size)
  return stale
end

-- busiest returns up to limit keys that loop, and up to limit with the most heat.
function history.busiest(q, limit)
  local found, seen = redis.call('ZRANGE', LOOPS, q.now, '+inf', 'BYSCORE', 'LIMIT', 0, limit), {}
  for _, key in ipairs(found) do seen[key] = true end
  for _, key in ipairs(redis.call('ZRANGE', BY_HEAT, 0, limit - 1)) do
    if not seen[key] then found[#found + 1] = key end
  end
  return found
end

-- put_counts writes how many keys loop, how many runs were skipped, and when the last was.
function history.put_counts(q, output)
  output.number(redis.call('ZCOUNT', LOOPS, q.now, '+inf'))
  output.number(q.meta.history_skipped)
  output.number(q.meta.history_skipped_at)
end

-- put_page writes ["key"]; ["entry"], empty for none; the size; the number of entries; when the oldest was written; the counts.
function history.put_page(q, wanted, output)
  local entries, count = call_with('HMGET', ENTRIES, wanted), redis.call('HLEN', ENTRIES)
  for i = 1, #wanted do entries[i] = entries[i] or '' end
  output.list(wanted)
  output.list(entries)
  output.number(count == 0 and 0 or q.meta.history_size)
  output.number(count)
  output.number(tonumber(redis.call('ZRANGE', BY_AGE, 0, 0, 'WITHSCORES')[2] or 0))
  history.put_counts(q, output)
end

return history
