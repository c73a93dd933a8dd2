-- Returns the history of some keys.
--
-- Arguments  how many of the busiest keys, or 0; ["key"] otherwise
-- Result     what history.lua puts for a page

local call, history = use('call'), use('history')

return call({}, function(q, input, output)
  local busiest = input.number()
  history.put_page(q, busiest > 0 and history.busiest(q, busiest) or input.list(), output)
end)
