-- Returns the spec in force. No arguments.
--
-- Result  revision "manifest" "uid" generation

local spec = call('HMGET', SPEC, 'manifest', 'uid')
put_number(meta.revision)
put_text(spec[1] or '')
put_text(spec[2] or '')
put_number(meta.generation)
return table.concat(result)
