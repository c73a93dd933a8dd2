-- How long a lease lasts.

local terms = {}

-- next_end returns when a lease that is granted or renewed now ends, and whether that is at the runTimeout.
function terms.next_end(policy, now, started)
  local expires, timeout = now + policy.lease_ttl, policy.run_timeout
  if timeout > 0 and started + timeout <= expires then return started + timeout, true end
  return expires, false
end

return terms
