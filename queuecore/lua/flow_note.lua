#!lua flags=allow-oom
-- Notes on parents why their flow is incomplete. It runs on a full Redis, the usual cause.
-- ARGV: the note, then job keys. A parent that has all its children meanwhile is left alone.
--#include base

for at = 2, #ARGV do
  local key = ARGV[at]
  if try('HEXISTS', key, 'ext.flowSeed') == 1
    or try('SISMEMBER', key .. ':dependencies', key .. ':adding') == 1 then
    call('HSET', key, 'ext.note', ARGV[1], 'ext.notedOn', now_text)
  end
end
