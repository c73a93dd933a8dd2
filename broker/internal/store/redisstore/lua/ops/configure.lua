-- Creates the queue if need be, and puts the spec in force if it wins.
--
-- Arguments  revision, or 0 for a spec that was just loaded; "manifest"; "uid" and
--            generation of its resource, if any; the revision that it replaces; "rules";
--            the policy, ["field of meta" value]
-- Result     revision "manifest" "uid" generation, of the spec in force

local revision, manifest, uid, generation, replaces, rules = number(), text(), text(), number(), number(), text()
local existed = meta.format ~= 0
local old = call('HMGET', SPEC, 'manifest', 'rules', 'uid')
local old_uid = old[3] or ''
local same = manifest == old[1] and uid == old_uid and generation == meta.generation
local may_replace = uid == '' or replaces == meta.revision

meta.format, meta.served, hint = FORMAT, now, true
if not existed then meta.created = now end
if revision == 0 and (not existed or (may_replace and not same)) then revision = max(now, meta.revision + 1) end
if revision > meta.revision then
  local old_period = meta.resync_period
  meta.revision, meta.generation = revision, generation
  for _ = 1, number() do
    local field = text()
    meta[field] = number()
  end
  call('HSET', SPEC, 'manifest', manifest, 'rules', rules, 'uid', uid)
  if existed and rules ~= old[2] then
    start_resync()
  elseif meta.resync_period ~= old_period then
    schedule_resync()
  end
else
  manifest, uid = old[1] or '', old_uid
end
put_number(meta.revision)
put_text(manifest)
put_text(uid)
put_number(meta.generation)
return finish()
