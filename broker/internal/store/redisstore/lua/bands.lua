-- The order of the ready keys. A key's score is its band, which says its priority and whether it
-- is a retry, and then its position in that band.

local keys = use('keys')

local WIDTH, MAX_PRIORITY = 2 ^ 44, 100

local bands = {WIDTH = WIDTH}

function bands.of(priority, is_retry) return (MAX_PRIORITY - priority) * 2 + (is_retry and 1 or 0) end

function bands.is_retry(band) return band % 2 == 1 end

function bands.priority_at(score) return MAX_PRIORITY - math.floor(score / WIDTH / 2) end

-- first_from returns the first band, from the given one on, that has a key, and that key.
function bands.first_from(band)
  local head = redis.call('ZRANGE', keys.ready, band * WIDTH, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')
  if head[1] then return math.floor(head[2] / WIDTH), head[1] end
end

return bands
