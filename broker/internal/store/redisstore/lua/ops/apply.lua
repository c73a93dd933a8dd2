-- Accepts a batch of cluster events, and moves their source's checkpoint.
--
-- Arguments  revision "source" "from" "to" "newest" gap "after" more resync;
--            the lookups, ["source" "version"]; ["resource" "version"];
--            ["version"] of each event; the events
-- Result     verdict "checkpoint" "after" "previous", or the error SPECCHANGED

local ACCEPTED, DIVERGED, LAGGING, ELSEWHERE, BUSY = 0, 1, 2, 3, 4
local RESYNC_SOON, RESYNC_NOW = 1, 2
local PASS_STALL, RESYNC_SPACING = 2e6, 60e6

if number() ~= meta.revision then return redis.error_reply('SPECCHANGED another spec is in force') end
local source, from, to, newest, gap = text(), text(), text(), text(), number() == 1
local after, more, resync = text(), number() == 1, number()
local lookups, versions, event_versions, keys, events = texts(), texts(), texts(), texts(), texts()

local tracked, c = source ~= '', get_checkpoint(source)
local previous = tracked and c.version or ''

local function answer(verdict, pass_after)
  put_number(verdict)
  put_text(tracked and c.version or '')
  put_text(pass_after or '')
  put_text(previous)
  return commit()
end

if tracked then
  if not before(c.version, to) then return answer(ACCEPTED) end
  if gap and c.version ~= from then return answer(DIVERGED) end
  if not gap and (c.version == '' or before(c.version, from)) then return answer(DIVERGED) end
end
if lagging(lookups) then return answer(LAGGING) end

local pass = gap and 'gap ' .. to or to
if tracked and (more or after ~= '') then
  if c.pass ~= pass and c.pass ~= '' and c.moved <= now and now < c.moved + PASS_STALL then return answer(BUSY) end
  local stands = c.pass == pass and c.after or ''
  if stands ~= after then return answer(ELSEWHERE, stands) end
end

raise_versions(versions)
local new_keys, new_events = {}, {}
for i = 1, #keys do
  if gap or not tracked or before(c.version, event_versions[i]) then new_keys[#new_keys + 1], new_events[#new_events + 1] = keys[i], events[i] end
end
load(new_keys)
accept_events(new_keys, new_events)
if more then
  c.pass, c.after, c.moved = pass, keys[#keys], now
else
  c.version, c.pass, c.after, c.moved = to, '', '', 0
  if before(c.newest, newest) then c.newest = newest end
  if resync == RESYNC_NOW then
    start_resync()
  elseif resync == RESYNC_SOON then
    meta.resync_at = earliest(meta.resync_at, max(now, meta.resynced + RESYNC_SPACING))
  end
end
if tracked then set_checkpoint(source, c) end
return answer(ACCEPTED)
