-- live_reports returns the brokers that serve the queue and their workers, in turn.
local function live_reports()
  local all, live = call('HGETALL', REPORTS), {}
  for i = 1, #all, 2 do
    if unpack_at('<I7', all[i + 1]) > now then
      live[#live + 1] = all[i]
      live[#live + 1] = string.sub(all[i + 1], 8)
    end
  end
  return live
end
