-- Moves keys to other groups, and asks for no run.
--
-- Arguments  ["key"], and their ["group"]
-- Result     nothing

local call, records, index, commit = use('call'), use('records'), use('index'), use('commit')

return call({once = true}, function(q, input)
  local moving, names = input.list(), input.list()
  records.load(moving)
  for i, key in ipairs(moving) do
    if records.packed[key] and q.meta.groups ~= 0 then
      index.open(q, key).group = names[i]
      index.close(q)
    end
  end
  commit(q)
end)
