-- Returns a page of the keys in one state. The ready keys end with those in the backlog.
--
-- Arguments  state; the cursor's score and "member"; limit
-- Result     for each key, its cursor's score and "member", then "key" "record"

local call, keys, codec, pages = use('call'), use('keys'), use('codec'), use('pages')

local SETS = {keys.waiting, keys.ready, keys.leased, keys.parked}
-- The score of a cursor in the backlog, where all members have the score zero.
local IN_BACKLOG = 2 ^ 53 - 1

local function put_entry(output, score, member, key)
  output.number(score)
  output.text(member)
  output.text(key)
  output.text(redis.call('HGET', keys.records, key) or '')
end

return call({}, function(_, input, output)
  local set, score, after, limit = SETS[input.number()], input.number(), input.text(), input.number()
  local page = pages.after(set, score, after, limit)
  for i = 1, #page, 2 do put_entry(output, tonumber(page[i + 1]), page[i], page[i]) end
  if set ~= keys.ready then return end
  page = pages.after(keys.backlog, 0, score == IN_BACKLOG and after or '', limit - #page / 2)
  for i = 1, #page, 2 do put_entry(output, IN_BACKLOG, page[i], codec.backlog_key(page[i])) end
end)
