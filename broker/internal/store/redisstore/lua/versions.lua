-- Compares resourceVersions, and keeps the queue's read versions.

local keys = use('keys')

local MAX_READ_VERSIONS = 256

local versions = {}

-- before says whether version a is older than b. Both are digits or empty.
function versions.before(a, b) return #a < #b or (#a == #b and a < b) end

-- raise takes resources and versions in turn.
function versions.raise(list)
  for i = 1, #list, 2 do
    local old = redis.call('HGET', keys.versions, list[i])
    if (old or redis.call('HLEN', keys.versions) < MAX_READ_VERSIONS) and versions.before(old or '', list[i + 1]) then
      redis.call('HSET', keys.versions, list[i], list[i + 1])
    end
  end
end

return versions
