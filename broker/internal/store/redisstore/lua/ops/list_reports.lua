-- Returns what the brokers that serve the queue last reported. No arguments.
--
-- Result  ["broker" "workers"]

local live = live_reports()
put_number(#live)
for _, s in ipairs(live) do put_text(s) end
return table.concat(result)
