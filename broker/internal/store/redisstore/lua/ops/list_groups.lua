-- Returns the groups that are not open, and then some by name.
--
-- Arguments  how many of the first kind; ["group"]
-- Result     ["group" "record"], where an idle group's is empty; or the error NOGROUPS

local call, keys = use('call'), use('keys')

return call({}, function(q, input, output)
  if q.meta.groups == 0 then return 'NOGROUPS the queue has no groups' end
  local limit, found = input.number(), {}
  for _, names in ipairs({limit > 0 and redis.call('ZRANGE', keys.group_states, 0, limit - 1) or {}, input.list()}) do
    for _, name in ipairs(names) do found[#found + 1], found[#found + 2] = name, redis.call('HGET', keys.groups, name) or '' end
  end
  output.list(found)
end)
