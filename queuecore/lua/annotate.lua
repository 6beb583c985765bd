#!lua flags=allow-oom
-- Writes to a job that stays in its state.
-- ARGV: sender, call number, id, then one of
--   'log', lines to keep ('' for the job's own option), the lines
--   'progress', JSON
-- Returns {lines in the log, or 0}, or {-1} if there is no such job.
--#include receipt
--#include notes

local id, what = ARGV[3], ARGV[4]
local own_keep, progress, FIRST_LINE = tonumber(ARGV[5]), ARGV[5], 6
local key = base .. id

if try('HEXISTS', key, 'timestamp') ~= 1 then return {-1} end
local earlier = earlier_reply()
if earlier then return earlier end

local count = 0
if what == 'log' then
  local keep = own_keep or tonumber(decode_object(call('HGET', key, 'opts')).kl) or 0
  count = append_log(id, {unpack(ARGV, FIRST_LINE)}, keep)
else
  set_progress(open_queue(base), id, {progress})
  close_queues()
end
return keep_reply({count})
