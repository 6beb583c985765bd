#!lua flags=allow-oom
-- Notes on parents why their flow is incomplete. It runs on a full Redis, the usual cause.
-- ARGV: the note, then job keys. A parent that has all its children meanwhile is left alone.
--#include base

local note, FIRST_KEY = ARGV[1], 2

for at = FIRST_KEY, #ARGV do
  local key = ARGV[at]
  if try('HEXISTS', key, 'ext.flowSeed') == 1
    or try('SISMEMBER', key .. ':dependencies', key .. ':adding') == 1 then
    call('HSET', key, 'ext.note', note, 'ext.notedOn', now_text)
  end
end
