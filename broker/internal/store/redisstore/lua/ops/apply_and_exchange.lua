-- An exchange whose events are a batch of the cluster's.
--
-- Arguments  those of applying.lua, and then those of exchanging.lua
-- Result     that of exchanging.lua, and then that of applying.lua

return use('call')({once = true}, function(q, input, output)
  return use('applying')(q, input, output, function(...) use('exchanging')(q, input, output, false, ...) end)
end)
