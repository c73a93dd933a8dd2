-- The order of the ready keys. A key's score in READY is its band, which says its
-- priority and whether it is a retry, and then its place in that band.

local BAND_WIDTH = 2 ^ 44

-- band_from returns the first band, from the given one on, that has a key, and
-- that key.
local function band_from(band)
  local head = call('ZRANGE', READY, band * BAND_WIDTH, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')
  if head[1] then return floor(head[2] / BAND_WIDTH), head[1] end
end
