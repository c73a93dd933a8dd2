-- Goes through all of a queue's keys, a batch at a time, and files each again. That repairs a loss,
-- counts the keys in their groups, and takes format 2's sections out of their records.
--
-- Its progress is stored in meta, so any broker can continue it. A key that moves between two sets meanwhile
-- may be missed. That does no harm, because the move itself files the key again.

local keys, common, bulk, records, codec = use('keys'), use('common'), use('bulk'), use('records'), use('codec')
local index, losses, pages = use('index'), use('losses'), use('pages')

-- meta.reindex is the number of the stage under way. The hashes are scanned only in a repair.
local STAGES = {'leased', 'records', 'ready', 'backlog', 'waiting', 'parked', 'timers', 'groups'}

-- What a longer error is replaced with when Redis is full. full.go has the same text.
local ERROR_NOT_KEPT = '(not kept: Redis is full)'

local reindex = {}

local function go_to(q, stage)
  q.meta.reindex, q.meta.reindex_score = stage, 0
  redis.call('HDEL', keys.meta, 'reindex_after')
end

function reindex.start(q)
  q.meta.reindex_started, q.hint = math.max(q.now, q.meta.reindex_started + 1), true
  go_to(q, 1)
end

-- recount starts a reindex that counts the keys in their groups afresh. groups.lua explains the stamp.
function reindex.recount(q)
  local meta = q.meta
  meta.recounting = meta.groups == 0 and 0 or 1
  if meta.groups ~= 0 then
    meta.group_stamp = (math.floor(meta.group_stamp / 2) % 127 + 1) * 2 + meta.groups - 1
    -- Without this copy, the loss of meta could bring back a stamp that the records still have.
    redis.call('HSET', keys.spec, 'group_stamp', meta.group_stamp)
  end
  reindex.start(q)
end

function reindex.repair(q)
  -- The count of retries in flight is reset. A count that is too high would stay so for ever, but one that is
  -- too low corrects itself as runs end.
  q.meta.repairing, q.meta.wake, q.meta.retrying = 1, q.now, 0
  reindex.recount(q)
end

local function visit_members(q, set, page)
  local visited = {}
  for i = 1, #page, 2 do visited[#visited + 1] = set == keys.backlog and codec.backlog_key(page[i]) or page[i] end
  records.load(visited)
  for i, key in ipairs(visited) do
    local r, member = index.open(q, key), page[2 * i - 1]
    if not index.was_filed(set, member) then use('strays').adopt(q, r, set, member, tonumber(page[2 * i])) end
    if q.meta.cutting_errors == 1 and #r.last_error > #ERROR_NOT_KEPT then r.last_error = ERROR_NOT_KEPT end
    index.close(q)
  end
end

-- visit_records puts each key back into the sets that should have it.
local function visit_records(q, names)
  for from = 1, #names, common.BATCH_SIZE do records.load({unpack(names, from, math.min(#names, from + common.BATCH_SIZE - 1))}) end
  for _, key in ipairs(names) do
    index.open(q, key)
    for _, filing in ipairs(index.filings()) do
      local set, member, score = unpack(filing)
      losses.note(q, string.match(set, '[^:]*$'), bulk.put(q, set, {score, member}, 2))
      if set ~= keys.ready and set ~= keys.backlog then common.wake_by(q, score) end
    end
    index.close(q)
  end
  q.offered = true
end

local function visit_groups(q, names)
  for _, name in ipairs(names) do use('groups').refile(q, name) end
end

local SCANNED = {records = visit_records, groups = visit_groups}

-- lacks_leases says whether the totals show more runs in flight than the leased set holds. If so, the recount
-- is not complete until the records have been scanned.
local function lacks_leases(q)
  local meta = q.meta
  bulk.flush(q)
  return redis.call('ZCARD', keys.leased) < meta.leases - meta.acks - meta.nacks - meta.releases - meta.expiries
end

local function next_stage(q)
  local meta = q.meta
  if meta.recounting == 1 and not (STAGES[meta.reindex] == 'leased' and lacks_leases(q)) then meta.recounting = 0 end
  if meta.reindex < #STAGES then return go_to(q, meta.reindex + 1) end
  go_to(q, 0)
  if meta.leaving_format == 1 then meta.format = 1 end
  meta.repairing, meta.cutting_errors, meta.leaving_format = 0, 0, 0
end

-- Each of walk and scan returns how many entries it has visited, and whether its stage is over.

local function walk(q, set, after, limit)
  local page = pages.after(set, q.meta.reindex_score, after or '', limit)
  visit_members(q, set, page)
  if #page < 2 * limit then return #page / 2, true end
  q.meta.reindex_score = tonumber(page[#page])
  redis.call('HSET', keys.meta, 'reindex_after', page[#page - 1])
  return limit, false
end

-- scan returns nothing if the ACL forbids it.
local function scan(q, stage, cursor, limit)
  if q.meta.repairing == 0 or redis.call('EXISTS', keys[stage]) == 0 then return 0, true end
  local reply, names = redis.pcall('HSCAN', keys[stage], cursor or 0, 'COUNT', limit), {}
  if reply.err then return end
  for i = 1, #reply[2], 2 do names[#names + 1] = reply[2][i] end
  SCANNED[stage](q, names)
  redis.call('HSET', keys.meta, 'reindex_after', reply[1])
  return math.max(#names, 1), reply[1] == '0'
end

-- step visits about BATCH_SIZE entries. If it may not scan a hash, it returns that one's suffix, and
-- the broker has to read the hash and give its fields to visit_fields.
function reindex.step(q)
  local budget = common.BATCH_SIZE
  while q.meta.reindex ~= 0 and budget > 0 do
    bulk.flush(q)
    local stage, after = STAGES[q.meta.reindex], redis.call('HGET', keys.meta, 'reindex_after')
    local visited, over
    if SCANNED[stage] then visited, over = scan(q, stage, after, budget) else visited, over = walk(q, keys[stage], after, budget) end
    if not visited then return stage end
    if over then next_stage(q) end
    budget = budget - visited
  end
end

-- visit_fields does nothing unless the reindex that started at that time is still at that hash.
function reindex.visit_fields(q, started, stage, names, last)
  if q.meta.reindex_started ~= started or STAGES[q.meta.reindex] ~= stage then return end
  SCANNED[stage](q, names)
  if last then next_stage(q) end
end

return reindex
