-- Returns a page of the keys in one state.
--
-- Arguments  state; the cursor's score and "key"; limit
-- Result     now; [score "key" "record"]

local set = ({WAITING, READY, LEASED, PARKED})[number()]
local score, after, limit = number(), text(), number()

-- Lua compares strings by the server's locale, and sorted sets by their bytes.
local function follows(a, b)
  for i = 1, min(#a, #b) do
    local x, y = string.byte(a, i), string.byte(b, i)
    if x ~= y then return x > y end
  end
  return #a > #b
end

-- The cursor's key may be gone, so search the keys that have its score.
local low, high = call('ZCOUNT', set, '-inf', score - 1), call('ZCOUNT', set, '-inf', score)
while low < high do
  local middle = floor((low + high) / 2)
  if follows(call('ZRANGE', set, middle, middle)[1], after) then high = middle else low = middle + 1 end
end

local page = limit > 0 and call('ZRANGE', set, low, low + limit - 1, 'WITHSCORES') or {}
put_number(now)
put_number(#page / 2)
for i = 1, #page, 2 do
  put_number(tonumber(page[i + 1]))
  put_text(page[i])
  put_text(call('HGET', RECORDS, page[i]) or '')
end
return table.concat(result)
