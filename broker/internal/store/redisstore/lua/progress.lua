-- Checkpoints and resyncs, as in Go's packages checkpoint and resync.

local keys, common, versions = use('keys'), use('common'), use('versions')

-- version, newest change, since when it is unused, the pass under way, its last key, its last move
local CHECKPOINT = '<Bc0Bc0I7Bc0I2c0I7'

-- The end of a source's latest gap is the version of a second entry, whose name has this suffix.
-- Brokers of the first release leave it alone, but may drop or move the first without it.
local progress = {GAP_END = '#gap'}

function progress.unpack(raw)
  local c = {version = '', newest = '', unused = 0, pass = '', after = '', moved = 0}
  if raw then c.version, c.newest, c.unused, c.pass, c.after, c.moved = struct.unpack(CHECKPOINT, raw) end
  return c
end

function progress.get(source) return progress.unpack(redis.call('HGET', keys.checkpoints, source)) end

function progress.set(source, c)
  redis.call('HSET', keys.checkpoints, source,
    struct.pack(CHECKPOINT, #c.version, c.version, #c.newest, c.newest, c.unused, #c.pass, c.pass, #c.after, c.after, c.moved))
end

function progress.set_gap_end(source, version)
  local c = progress.unpack()
  c.version, c.unused = version, progress.get(source).unused
  progress.set(source .. progress.GAP_END, c)
end

function progress.put(output, c, gap_end)
  output.text(c.version)
  output.text(c.newest)
  output.text(versions.before(c.version, gap_end.version) and '' or gap_end.version)
end

function progress.unused_for(q, c) return c.unused == 0 and 0 or math.max(0, q.now - c.unused) end

-- lagging takes sources and versions in turn.
function progress.lagging(lookups)
  for i = 1, #lookups, 2 do
    if versions.before(lookups[i + 1], progress.get(lookups[i]).newest) then return true end
  end
  return false
end

function progress.resync_after() return redis.call('HGET', keys.meta, 'resync_after') or '' end

function progress.schedule_resync(q)
  local meta = q.meta
  if meta.resync_period > 0 then meta.resync_at = common.earliest(meta.resync_at, q.now + meta.resync_period) end
end

function progress.start_resync(q)
  local meta = q.meta
  meta.resynced = math.max(q.now, meta.resynced + 1)
  meta.resync, meta.resync_at, q.hint = meta.resynced, 0, true
  redis.call('HDEL', keys.meta, 'resync_after')
  progress.schedule_resync(q)
end

return progress
