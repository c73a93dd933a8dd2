-- Reads a script's arguments and writes its result. wire.go is the other end.
--
-- Values are packed little-endian. In the scripts' headers a name stands for a double or, in
-- quotes, for a string after its 32-bit length. [...] is a list, as one string in MessagePack,
-- which Redis unpacks much faster than Lua can.

local wire = {}

function wire.reader(data)
  local input, at = {}, 1
  function input.number()
    local n
    n, at = struct.unpack('<d', data, at)
    return n
  end
  function input.text()
    local s
    s, at = struct.unpack('<I4c0', data, at)
    return s
  end
  function input.flag() return input.number() == 1 end
  function input.list() return (cmsgpack.unpack(input.text())) end
  return input
end

function wire.writer()
  local output, parts = {}, {}
  function output.number(n) parts[#parts + 1] = struct.pack('<d', n) end
  -- Lua hashes each string that it makes, so a long one is not copied to join its length.
  function output.text(s) parts[#parts + 1], parts[#parts + 2] = struct.pack('<I4', #s), s end
  function output.flag(b) output.number(b and 1 or 0) end
  function output.list(values) output.text(cmsgpack.pack(values)) end
  function output.bytes() return table.concat(parts) end
  return output
end

return wire
