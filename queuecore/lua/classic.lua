#!lua flags=no-writes
-- Fails if the queue is classic Bull's. For writes that do not pass through a script.
--#include classic

return classic_refusal(KEYS[1]) or 0
