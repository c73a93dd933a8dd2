-- Reads a sorted set a page at a time.

local pages = {}

-- Lua compares strings by the server's locale, and sorted sets by their bytes.
local function follows(a, b)
  for i = 1, math.min(#a, #b) do
    local x, y = string.byte(a, i), string.byte(b, i)
    if x ~= y then return x > y end
  end
  return #a > #b
end

-- after returns up to limit members and their scores, in turn, that follow a score and a member.
function pages.after(set, score, member, limit)
  if limit == 0 then return {} end
  -- That member may be gone, so search those that have its score.
  local low, high = redis.call('ZCOUNT', set, '-inf', score - 1), redis.call('ZCOUNT', set, '-inf', score)
  while low < high do
    local middle = math.floor((low + high) / 2)
    if follows(redis.call('ZRANGE', set, middle, middle)[1], member) then high = middle else low = middle + 1 end
  end
  return redis.call('ZRANGE', set, low, low + limit - 1, 'WITHSCORES')
end

return pages
