-- Records when brokers last served the queue, as Go's queue.ServedTimes. Every broker sets meta.served, and
-- only those that know format 2 also set meta.served_new. So the two differ if a broker of the first release
-- served it last.

local FORMAT_WAIT, LONGEST_WAIT_STEP = 60e6, 2e6

local service = {}

function service.wait_left(q) return q.meta.served ~= q.meta.served_new and FORMAT_WAIT or q.meta.format_wait end

-- serve takes served_new and format_wait as they were after the caller's previous call.
function service.serve(q, seen_served, seen_wait)
  local meta = q.meta
  -- A broker of the first release knows of no step of the clock, and keeps no count of entries.
  if meta.served ~= meta.served_new then meta.clock_step, meta.entries_known = 0, 0 end
  if meta.format == 2 then
    meta.format_wait = 0
  elseif meta.served ~= meta.served_new or (seen_wait > 0 and meta.served_new < seen_served) then
    meta.format_wait = FORMAT_WAIT
  elseif q.now > meta.served_new then
    meta.format_wait = math.max(0, meta.format_wait - math.min(q.now - meta.served_new, LONGEST_WAIT_STEP))
  end
  meta.served, meta.served_new = q.now, q.now
end

function service.put(q, output)
  output.number(q.meta.served_new)
  output.number(q.meta.format_wait)
end

return service
