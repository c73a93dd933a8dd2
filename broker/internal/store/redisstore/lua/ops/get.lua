-- Returns one record.
--
-- Arguments  "key"
-- Result     now "record", which is empty for an unknown key

put_number(now)
put_text(call('HGET', RECORDS, text()) or '')
return table.concat(result)
