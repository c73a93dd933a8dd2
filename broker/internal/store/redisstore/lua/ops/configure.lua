-- Creates the queue if need be, and puts the spec in force if it wins.
--
-- Arguments  revision, or 0 for a spec that was just loaded; "manifest"; "uid" and
--            generation of its resource, if any; the revision that it replaces; "rules";
--            "cluster"; the "cluster" that it replaces; whether that is a move;
--            the format that it needs; whether the queue must exist; the served times last seen;
--            the policy, as a count and then each "field of meta" and its value
-- Result     revision "manifest" "uid" generation, of the spec in force; "cluster"; the wait for
--            format 2; the offer's revision if it is deferred; the served times

local call, keys, service, progress, commit = use('call'), use('keys'), use('service'), use('progress'), use('commit')

local GROUP_LIMITS = {'group_max_in_flight', 'group_rate_step', 'group_rate_burst', 'breaker_failures', 'breaker_cooldown'}

local function read_offer(input)
  local o = {policy = {}}
  o.revision, o.manifest, o.uid, o.generation, o.replaces, o.rules = input.number(), input.text(), input.text(), input.number(), input.number(), input.text()
  o.cluster, o.replaces_cluster, o.may_move = input.text(), input.text(), input.flag()
  o.format, o.must_exist, o.seen_served, o.seen_wait = input.number(), input.flag(), input.number(), input.number()
  for _ = 1, input.number() do
    local field = input.text()
    o.policy[field] = input.number()
  end
  return o
end

local function stored_spec()
  local fields = redis.call('HMGET', keys.spec, 'manifest', 'rules', 'uid', 'cluster', 'paused', 'group_stamp')
  return {
    manifest = fields[1], rules = fields[2], uid = fields[3] or '', cluster = fields[4] or '',
    paused = fields[5] == '1', group_stamp = tonumber(fields[6] or 0),
  }
end

-- set_policy also starts whatever reindex the change calls for.
local function set_policy(q, o)
  local meta, limits_changed = q.meta, false
  for _, field in ipairs(GROUP_LIMITS) do limits_changed = limits_changed or meta[field] ~= o.policy[field] end
  local regroups, leaves_format = meta.groups ~= o.policy.groups, o.format < meta.format
  if regroups and meta.format ~= 0 then
    redis.call('UNLINK', keys.groups, keys.group_timers, keys.group_states)
    meta.group_entries = 0
  end
  for field, value in pairs(o.policy) do meta[field] = value end

  -- Brokers of the first release must not see the queue until no record has a section of format 2.
  meta.format, meta.leaving_format = math.max(meta.format, o.format), leaves_format and 1 or 0
  if leaves_format then redis.call('HDEL', keys.spec, 'roster') end
  if regroups then
    use('reindex').recount(q)
  elseif limits_changed or leaves_format then
    use('reindex').start(q)
  end
end

local function put_in_force(q, o, resyncs)
  local meta, old_period = q.meta, q.meta.resync_period
  if o.format == 2 then meta.format_wait = 0 end
  meta.revision, meta.generation = o.revision, o.generation
  set_policy(q, o)
  redis.call('HSET', keys.spec, 'manifest', o.manifest, 'rules', o.rules, 'uid', o.uid)
  if resyncs then progress.start_resync(q) elseif meta.resync_period ~= old_period then progress.schedule_resync(q) end
end

-- recover_meta rebuilds meta after Redis has lost only that hash. It held the next wake time and any resync
-- under way, so a repair and a new resync are started.
local function recover_meta(q, old)
  local last = redis.call('ZRANGE', keys.ready, -1, -1, 'WITHSCORES')[2]
  q.meta.paused, q.meta.place = old.paused and 1 or 0, (last or 0) % use('bands').WIDTH
  q.meta.group_entries = redis.call('HLEN', keys.groups) + redis.call('ZCARD', keys.group_timers) + redis.call('ZCARD', keys.group_states)
  q.meta.interrupt_mark = redis.call('EXISTS', keys.interrupts) * q.now
  use('losses').note(q, 'meta', 1)
  use('reindex').repair(q)
  progress.start_resync(q)
end

return call({once = true, may_be_missing = true}, function(q, input, output)
  local meta, o, old = q.meta, read_offer(input), stored_spec()
  local existed = meta.format ~= 0
  if o.must_exist and not existed then return 'NOQUEUE the queue is not configured' end
  local other_cluster = o.cluster ~= '' and old.cluster ~= '' and old.cluster ~= o.cluster
  if other_cluster and old.cluster ~= o.replaces_cluster then return 'OTHERCLUSTER the queue belongs to another cluster' end

  local moves = o.may_move and other_cluster
  if o.cluster ~= '' and o.cluster ~= old.cluster then redis.call('HSET', keys.spec, 'cluster', o.cluster) end
  if moves then
    redis.call('UNLINK', keys.checkpoints, keys.versions, keys.reports)
    meta.versions_seen = 0
  end
  service.serve(q, o.seen_served, o.seen_wait)
  q.hint = true
  if not existed then meta.created, meta.entries_known, meta.group_stamp = q.now, old.manifest and 0 or 1, old.group_stamp end
  if existed and not old.manifest then
    -- Accept this offer whatever its revision. A broker that has a later spec will offer it next.
    use('losses').note(q, 'spec', 1)
    meta.revision = 0
    if meta.paused == 1 then redis.call('HSET', keys.spec, 'paused', 1) end
    if meta.group_stamp ~= 0 then redis.call('HSET', keys.spec, 'group_stamp', meta.group_stamp) end
  end

  local same = o.manifest == old.manifest and o.uid == old.uid and o.generation == meta.generation
  local may_replace = o.uid == '' or o.replaces == meta.revision
  if moves or (o.revision == 0 and (meta.revision == 0 or (may_replace and not same))) then o.revision = math.max(q.now, meta.revision + 1) end
  local wins = o.revision > meta.revision
  local deferred = wins and existed and o.format > meta.format and meta.format_wait > 0
  if wins and not deferred then
    put_in_force(q, o, moves or (existed and o.rules ~= old.rules))
    if not existed and old.manifest then recover_meta(q, old) end
    old.manifest, old.uid = o.manifest, o.uid
  elseif moves then
    progress.start_resync(q)
  end
  if meta.reindex ~= 0 then use('reindex').step(q) end
  commit(q)

  output.number(meta.revision)
  output.text(old.manifest or '')
  output.text(old.uid)
  output.number(meta.generation)
  output.text(o.cluster ~= '' and o.cluster or old.cluster)
  output.number(meta.format_wait)
  output.number(deferred and o.revision or 0)
  service.put(q, output)
end)
