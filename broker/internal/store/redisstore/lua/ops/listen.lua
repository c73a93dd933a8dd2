-- Has the scripts publish their activities for a while, and publishes a message with
-- none. A replay does no harm, so this needs no lane.
--
-- Arguments  for how long; the database's number, which channels do not heed
-- Result     nothing, or the error NOCHANNEL

local term = number()
activities, meta.tail_db = {}, number()
local published = publish()
if type(published) == 'table' then return redis.error_reply('NOCHANNEL ' .. published.err) end
call('HSET', META, 'tail_until', now + term, 'tail_db', meta.tail_db)
return ''
