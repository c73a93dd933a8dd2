-- Drops a checkpoint that still has the given version, and a read version with it.
--
-- Arguments  "source" "version" "resource"
-- Result     nothing

local source, version, resource = text(), text(), text()
if get_checkpoint(source).version == version and call('HDEL', CHECKPOINTS, source) == 1 then call('HDEL', VERSIONS, resource) end
return finish()
