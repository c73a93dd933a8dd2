-- Creates the queue if need be, and puts the spec in force if it wins.
--
-- Arguments  revision, or 0 for a spec that was just loaded; "manifest"; "rules";
--            the policy, ["field of meta" value]
-- Result     revision "manifest", of the spec in force

local revision, manifest, rules = number(), text(), text()
local existed = meta.format ~= 0
local old = call('HMGET', SPEC, 'manifest', 'rules')

meta.format, meta.served, hint = FORMAT, now, true
if revision == 0 and (not existed or manifest ~= old[1]) then revision = max(now, meta.revision + 1) end
if revision > meta.revision then
  local old_period = meta.resync_period
  meta.revision = revision
  for _ = 1, number() do
    local field = text()
    meta[field] = number()
  end
  call('HSET', SPEC, 'manifest', manifest, 'rules', rules)
  if existed and rules ~= old[2] then
    start_resync()
  elseif meta.resync_period ~= old_period then
    schedule_resync()
  end
else
  manifest = old[1] or ''
end
put_number(meta.revision)
put_text(manifest)
return finish()
