-- Drops a checkpoint, unless it has another version or was used too recently. A read version
-- can go with it, and a resync can start.
--
-- Arguments  "source"; "version", or empty for any; how long it must be unused; "resource"; resync
-- Result     nothing

local call, keys, progress = use('call'), use('keys'), use('progress')

return call({once = true}, function(q, input)
  local source, version, unused, resource, resync = input.text(), input.text(), input.number(), input.text(), input.flag()
  local c = progress.get(source)
  if (version == '' or version == c.version) and progress.unused_for(q, c) >= unused then
    redis.call('HDEL', keys.checkpoints, source, source .. progress.GAP_END)
    q.meta.versions_seen = math.max(0, q.meta.versions_seen - redis.call('HDEL', keys.versions, resource))
    if resync then progress.start_resync(q) end
  end
end)
