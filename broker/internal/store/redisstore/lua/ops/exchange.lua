-- An exchange. Its arguments are the events, their ["resource" "version"], and then those of exchanging.lua, which also has its result.

return use('call')({once = true}, function(q, input, output)
  use('exchanging')(q, input, output, true, input.list(), input.list(), input.number(), input.list())
end)
