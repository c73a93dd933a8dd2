-- Says where the queue stands. It starts a resync whose time has come, and expires
-- the checkpoints that no broker uses.
--
-- Arguments  ["source"] in use
-- Result     the resync's id and "after"; the id of the latest resync; and then, for each checkpoint,
--            "source" "version" "newest" "gap end" and for how long it has been unused

local call, keys, progress = use('call'), use('keys'), use('progress')

local CHECKPOINT_TTL, GAP_END = 3600e6, progress.GAP_END

-- note_use returns the checkpoints that have not expired, by field.
local function note_use(q, sources)
  local in_use = {}
  for _, source in ipairs(sources) do in_use[source], in_use[source .. GAP_END] = true, true end
  local all, kept = redis.call('HGETALL', keys.checkpoints), {}
  for i = 1, #all, 2 do
    local field, c = all[i], progress.unpack(all[i + 1])
    local was = c.unused
    if in_use[field] then c.unused = 0 elseif c.unused == 0 then c.unused = q.now end
    if progress.unused_for(q, c) >= CHECKPOINT_TTL then
      redis.call('HDEL', keys.checkpoints, field)
    else
      kept[field] = c
      if c.unused ~= was then progress.set(field, c) end
    end
  end
  return kept
end

return call({once = true}, function(q, input, output)
  local meta = q.meta
  if meta.resync == 0 and meta.resync_at ~= 0 and meta.resync_at <= q.now then progress.start_resync(q) end
  output.number(meta.resync)
  output.text(progress.resync_after())
  output.number(meta.resynced)

  local checkpoints = note_use(q, input.list())
  for source, c in pairs(checkpoints) do
    if c.version ~= '' and string.sub(source, -#GAP_END) ~= GAP_END then
      output.text(source)
      progress.put(output, c, checkpoints[source .. GAP_END] or progress.unpack())
      output.number(progress.unused_for(q, c))
    end
  end
end)
