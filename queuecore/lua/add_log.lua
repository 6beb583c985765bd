#!lua flags=allow-oom
-- Adds lines to a job's log from outside the job's attempt.
-- ARGV: sender, call number, id, lines to keep ('' for the job's own option), the lines.
-- Returns {lines in the log}, or {-1} if there is no such job.
--#include receipt
--#include logs

local id, own_keep, FIRST_LINE = ARGV[3], tonumber(ARGV[4]), 5
local key = base .. id

if try('HEXISTS', key, 'timestamp') ~= 1 then return {-1} end
local earlier = earlier_reply()
if earlier then return earlier end

local keep = own_keep or tonumber(decode_object(call('HGET', key, 'opts')).kl) or 0
return keep_reply({append_log(id, {unpack(ARGV, FIRST_LINE)}, keep)})
