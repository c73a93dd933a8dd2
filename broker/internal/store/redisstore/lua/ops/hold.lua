-- Holds or releases a group for an administrator.
--
-- Arguments  "group"; for how long, or 0 to release it; "reason"
-- Result     the group's "record" before, and after; or the error NOGROUPS

local call, keys, group, groups, commit = use('call'), use('keys'), use('group'), use('groups'), use('commit')

return call({once = true}, function(q, input, output)
  if q.meta.groups == 0 then return 'NOGROUPS the queue has no groups' end
  local name = input.text()
  output.text(redis.call('HGET', keys.groups, name) or '')
  group.hold(groups.get(q, name), q.now, input.number(), input.text())
  q.hint = true
  commit(q)
  output.text(redis.call('HGET', keys.groups, name) or '')
end)
