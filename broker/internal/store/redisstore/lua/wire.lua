-- Reads a script's arguments and writes its result. wire.go is the other end.
--
-- Both are MessagePack, which Redis handles much faster than Lua can. In the scripts' headers a name
-- stands for an integer or, in quotes, for a string. [...] is a list.

local wire = {}

function wire.reader(data)
  local values, at = {cmsgpack.unpack(data)}, 0
  local function read()
    at = at + 1
    return values[at]
  end
  return {number = read, text = read, list = read, flag = function() return read() == 1 end}
end

function wire.writer()
  local values, n = {}, 0
  local function write(value)
    n = n + 1
    values[n] = value
  end
  return {
    number = write, text = write, list = write, flag = function(b) write(b and 1 or 0) end,
    bytes = function() return n == 0 and '' or cmsgpack.pack(values) end,
  }
end

return wire
