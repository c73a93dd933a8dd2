-- Ends a script that needs its queue to exist.
if meta.format == 0 then return redis.error_reply('NOQUEUE the queue is not configured') end
