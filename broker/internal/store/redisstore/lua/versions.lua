-- Compares resourceVersions, and keeps the queue's read versions.

local MAX_READ_VERSIONS = 256

-- before says whether version a is older than b. Both are digits or empty.
local function before(a, b) return #a < #b or (#a == #b and a < b) end

-- raise_versions takes resources and versions in turn.
local function raise_versions(list)
  for i = 1, #list, 2 do
    local old = call('HGET', VERSIONS, list[i])
    if (old or call('HLEN', VERSIONS) < MAX_READ_VERSIONS) and before(old or '', list[i + 1]) then
      call('HSET', VERSIONS, list[i], list[i + 1])
    end
  end
end
