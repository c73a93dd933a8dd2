-- Reindexes fields that the broker has read from a hash, for when the ACL forbids HSCAN. Running it twice does
-- no harm.
--
-- Arguments  when the reindex started; the hash's "suffix"; some ["field"] of it; whether they are the last
-- Result     nothing

local call, reindex, commit = use('call'), use('reindex'), use('commit')

return call({}, function(q, input)
  reindex.visit_fields(q, input.number(), input.text(), input.list(), input.flag())
  commit(q)
end)
