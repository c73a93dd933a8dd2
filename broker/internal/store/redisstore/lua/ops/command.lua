-- Retries, drops or cancels keys for an administrator.
--
-- Arguments  "command"; the "cause" of a retry; ["key"]
-- Result     the state that each key was in

local call, records, index, life, commit = use('call'), use('records'), use('index'), use('life'), use('commit')

local COMMANDS = {
  retry = function(q, _, r, cause) life.retry(r, q.now, cause) end,
  drop = function(_, _, r) life.drop(r) end,
  cancel = function(q, key, r) use('interrupts').cancel(q, key, r) end,
}

return call({once = true}, function(q, input, output)
  local command, cause, chosen = COMMANDS[input.text()], input.text(), input.list()
  records.load(chosen)
  for _, key in ipairs(chosen) do
    local r = index.open(q, key)
    output.number(life.state(r))
    command(q, key, r, cause)
    index.close(q)
  end
  commit(q)
end)
