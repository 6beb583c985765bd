--#include queue
--#include event_bytes
-- A job's log and progress.

-- Returns the length of the log. With `keep` above 0, only so many of the newest lines stay.
local function append_log(id, lines, keep)
  local key = base .. id .. ':logs'
  local count = call('RPUSH', key, unpack(lines))
  if keep <= 0 or count <= keep then return count end
  call('LTRIM', key, text(-keep), '-1')
  return keep
end

-- Each value has its event, and the last one stays on the job.
local function set_progress(q, id, values)
  call('HSET', base .. id, 'progress', values[#values])
  for _, value in ipairs(values) do
    emit(q, 'progress', 'jobId', id, 'data', value)
    if #value > LARGE_EVENT_BYTES then bound_events(q, #value) end
  end
end
