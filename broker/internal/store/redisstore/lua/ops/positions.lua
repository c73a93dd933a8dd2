-- Says where the queue stands. It starts a resync whose time has come, and expires
-- the checkpoints of other sources.
--
-- Arguments  ["source"] in use
-- Result     the resync's id and "after"; "checkpoint" for each source

local CHECKPOINT_TTL = 3600e6

if meta.resync == 0 and meta.resync_at ~= 0 and meta.resync_at <= now then start_resync() end
put_number(meta.resync)
put_text(resync_after())

local sources, versions = texts(), {}
for _, source in ipairs(sources) do versions[source] = '' end
local all = call('HGETALL', CHECKPOINTS)
for i = 1, #all, 2 do
  local source, c = all[i], unpack_checkpoint(all[i + 1])
  local unused = versions[source] and 0 or (c.unused == 0 and now or c.unused)
  if versions[source] then versions[source] = c.version end
  if unused ~= 0 and unused + CHECKPOINT_TTL <= now then
    call('HDEL', CHECKPOINTS, source)
  elseif unused ~= c.unused then
    c.unused = unused
    set_checkpoint(source, c)
  end
end
for _, source in ipairs(sources) do put_text(versions[source]) end
return finish()
