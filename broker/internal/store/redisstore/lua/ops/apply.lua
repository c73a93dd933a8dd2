-- Accepts a batch of cluster events. applying.lua has its arguments and its result.

return use('call')({once = true}, function(q, input, output)
  return use('applying')(q, input, output, function(event_keys, events, distinct)
    if #event_keys == 0 then return end
    use('events')(q, event_keys, events, distinct)
    use('commit')(q)
  end)
end)
