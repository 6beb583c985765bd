#!lua flags=allow-oom
-- Deletes some of the endings that wait for listeners. Returns 1 once none is left.
--#include listeners

return drop_listeners() and 1 or 0
