-- Moves keys from their groups' backlogs to the ready set, from which they can be leased.

local keys, common, bulk, records, codec = use('keys'), use('common'), use('bulk'), use('records'), use('codec')
local group, groups = use('group'), use('groups')

local backlog = {}

-- promoted is how many keys the script has taken.
local promoted = 0

-- next_members returns the members that a group should offer now.
local function next_members(q, g)
  local allowed, members = group.allows(g, q.meta, q.now), {}
  for i = 1, #g, 3 do
    local wanted = math.min(group.shortfall(g, i, allowed), common.BATCH_SIZE - promoted)
    if wanted > 0 then
      local from, to = codec.backlog_start(g.name, g[i]), codec.backlog_start(g.name, g[i] + 1)
      local found = redis.call('ZRANGE', keys.backlog, '[' .. from, '(' .. to, 'BYLEX', 'LIMIT', 0, wanted)
      -- There are too few only if Redis has lost the set.
      if #found < wanted then g[i + 2] = #found end
      for _, member in ipairs(found) do members[#members + 1] = member end
      promoted = promoted + #found
    end
  end
  return members
end

local function promote(q, members)
  local index, promoting = use('index'), {}
  for i, member in ipairs(members) do promoting[i] = codec.backlog_key(member) end
  records.load(promoting)
  for i, key in ipairs(promoting) do
    local r = index.open(q, key)
    if not index.was_filed(keys.backlog, members[i]) then use('strays').adopt(q, r, keys.backlog, members[i], 0) end
    index.close(q, index.OFFERED)
  end
end

-- refill moves keys out of the backlog, until each group that the script has used offers as many keys as it
-- could start. One script moves at most BATCH_SIZE keys. A group that needs more gets a wake time of now.
function backlog.refill(q)
  bulk.flush(q)
  for _, g in ipairs(groups.touched) do
    local members = group.has_backlog(g) and next_members(q, g)
    if members and members[1] then promote(q, members) end
  end
  bulk.flush(q)
end

return backlog
