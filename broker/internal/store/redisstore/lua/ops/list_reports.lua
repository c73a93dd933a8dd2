-- Returns what the brokers that serve the queue last reported. No arguments.
--
-- Result  ["broker" "workers"]

put_texts(live_reports())
return table.concat(result)
