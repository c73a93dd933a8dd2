-- Returns the spec in force. No arguments.
--
-- Result  revision "manifest"

put_number(meta.revision)
put_text(call('HGET', SPEC, 'manifest') or '')
return table.concat(result)
