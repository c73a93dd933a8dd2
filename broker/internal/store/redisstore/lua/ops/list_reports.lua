-- Returns what the brokers that serve the queue last reported. No arguments.
--
-- Result  ["broker" "workers"]

local call, reports = use('call'), use('reports')

return call({}, function(q, _, output) output.list(reports.live(q)) end)
