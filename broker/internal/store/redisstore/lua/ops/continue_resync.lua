-- Accepts the next chunk of the resync under way.
--
-- Arguments  revision; the resync's id and "after"; more; the lookups,
--            ["source" "version"]; the events
-- Result     verdict; the resync's id and "after"; or the error SPECCHANGED

local call, keys, progress, accept_events, commit = use('call'), use('keys'), use('progress'), use('events'), use('commit')

local ACCEPTED, LAGGING, PASS_MOVED = 0, 2, 3

return call({once = true}, function(q, input, output)
  local meta = q.meta
  if input.number() ~= meta.revision then return 'SPECCHANGED another spec is in force' end
  local id, after, more, lookups = input.number(), input.text(), input.flag(), input.list()
  local chunk, events, distinct = input.list(), input.list(), input.number()

  if meta.resync == 0 or id ~= meta.resync or after ~= progress.resync_after() then
    output.number(PASS_MOVED)
  elseif progress.lagging(lookups) then
    output.number(LAGGING)
  else
    accept_events(q, chunk, events, distinct)
    if not more then
      meta.resync = 0
      redis.call('HDEL', keys.meta, 'resync_after')
    elseif #chunk > 0 then
      redis.call('HSET', keys.meta, 'resync_after', chunk[#chunk])
    end
    commit(q)
    output.number(ACCEPTED)
  end
  output.number(meta.resync)
  output.text(progress.resync_after())
end)
