-- Retries or drops keys for an operator.
--
-- Arguments  "cause" of a retry, or empty to drop; ["key"]
-- Result     the state that each key was in

local cause, keys = text(), texts()
load(keys)
for _, key in ipairs(keys) do
  open(key)
  put_number(state())
  if cause == '' then drop() else retry(cause) end
  close(key)
end
return commit()
