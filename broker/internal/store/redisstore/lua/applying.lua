-- Accepts a batch of cluster events, and moves their source's checkpoint. It is an operation with one more
-- argument: a function that stores the new events, which is called even if there are none.
--
-- Arguments  revision "source" counted "from" "to" "newest" gap resync;
--            the pass's "id", the key that it continues "after", and where it "ends" if more follows;
--            whether it replaces any other pass; whether it opens a mapping;
--            the lookups, ["source" "version"]; ["resource" "version"];
--            ["version"] of each event; the events
-- Result     verdict; the checkpoint's "version" "newest" "gap end"; "previous" "pass" "after";
--            for a mapping, the read versions, ["resource" "version"], and the "roster";
--            or the error SPECCHANGED

local keys, common, versions, progress = use('keys'), use('common'), use('versions'), use('progress')
local before = versions.before

local ACCEPTED, DIVERGED, LAGGING, PASS_MOVED, BUSY = 0, 1, 2, 3, 4
local RESYNC_SOON, RESYNC_NOW = 1, 2
local PASS_STALL, RESYNC_SPACING = 2e6, 60e6

local function read_batch(input)
  local b = {}
  b.source, b.counted, b.from, b.to, b.newest = input.text(), input.flag(), input.text(), input.text(), input.text()
  b.gap, b.resync = input.flag(), input.number()
  b.pass, b.after, b.ends, b.replaces_pass, b.opens = input.text(), input.text(), input.text(), input.flag(), input.flag()
  b.lookups, b.versions, b.event_versions = input.list(), input.list(), input.list()
  b.keys, b.events, b.distinct = input.list(), input.list(), input.number()
  b.ordered, b.more = b.source ~= '' and not b.counted, b.ends ~= ''
  return b
end

-- verdict_without_taking returns nothing if the batch should be applied. Otherwise it returns the verdict, the
-- ID of any other pass that is under way, and the position that the batch's own pass has reached.
local function verdict_without_taking(q, b, c)
  if b.ordered then
    if not before(c.version, b.to) then return ACCEPTED end
    if b.gap and c.version ~= b.from then return DIVERGED end
    if not b.gap and (c.version == '' or before(c.version, b.from)) then return DIVERGED end
  end
  if progress.lagging(b.lookups) then return LAGGING end
  if b.ordered and not b.replaces_pass then
    if c.pass ~= '' and c.pass ~= b.pass and c.moved <= q.now and q.now < c.moved + PASS_STALL then return BUSY, c.pass end
    local standing = c.pass == b.pass and c.after or ''
    if standing ~= b.after then return PASS_MOVED, '', standing end
  end
end

-- new_events returns the events that the store does not have yet, as events.lua takes them.
local function new_events(b, c)
  local new_keys, packed, distinct, event, last_taken = {}, {}, 0, nil, nil
  for i, key in ipairs(b.keys) do
    event = b.events[i] or event
    if b.gap or not b.ordered or before(c.version, b.event_versions[i]) then
      local n = #new_keys + 1
      new_keys[n], packed[n], last_taken = key, event ~= last_taken and event, event
      if i <= b.distinct then distinct = n end
    end
  end
  return new_keys, packed, distinct
end

local function move_checkpoint(q, b, c)
  if b.counted then
    c.version = string.format('%d', (tonumber(c.version) or 0) + 1)
    c.newest = c.version
  elseif b.ordered and b.more then
    c.pass, c.after, c.moved = b.pass, b.ends, q.now
  elseif b.ordered then
    c.version, c.pass, c.after, c.moved = b.to, '', '', 0
    if before(c.newest, b.newest) then c.newest = b.newest end
    if b.gap then progress.set_gap_end(b.source, b.to) end
  end
  if b.source ~= '' then progress.set(b.source, c) end
end

local function request_resync(q, when)
  if when == RESYNC_NOW then
    progress.start_resync(q)
  elseif when == RESYNC_SOON then
    q.meta.resync_at = common.earliest(q.meta.resync_at, math.max(q.now, q.meta.resynced + RESYNC_SPACING))
  end
end

return function(q, input, output, store_events)
  if input.number() ~= q.meta.revision then return 'SPECCHANGED another spec is in force' end
  local b = read_batch(input)
  local c = progress.get(b.source)
  local previous, verdict, other_pass, standing = c.version, verdict_without_taking(q, b, c)
  if verdict then
    store_events({}, {}, 0)
  else
    versions.raise(b.versions)
    -- The checkpoint moves last, so that a script that fails has skipped no event.
    store_events(new_events(b, c))
    move_checkpoint(q, b, c)
    if not b.more then request_resync(q, b.resync) end
  end

  local opened = not verdict and b.opens
  output.number(verdict or ACCEPTED)
  progress.put(output, c, progress.get(b.source .. progress.GAP_END))
  output.text(previous)
  output.text(other_pass or '')
  output.text(standing or '')
  output.list(opened and redis.call('HGETALL', keys.versions) or {})
  output.text(opened and redis.call('HGET', keys.spec, 'roster') or '')
end
