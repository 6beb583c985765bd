--#include errors
--#include event_bytes
--#include logs
-- What running jobs report: log lines and progress. It is fenced by the lease, like a result.

local FIRST_FIELD = 6

-- Each value has its event, and the last one stays on the job.
local function set_progress(q, id, values)
  call('HSET', base .. id, 'progress', values[#values])
  for i = 1, #values do
    emit(q, 'progress', 'jobId', id, 'data', values[i])
    if #values[i] > LARGE_EVENT_BYTES then bound_events(q, #values[i]) end
  end
end

-- Each write is {id, token, lines to keep, log lines, progress values}, then any fields and values.
-- Adds pairs of an id and a cause to `errors`: a key of the wrong type costs only its own write.
local function store_writes(q, writes, errors)
  local locks = {}
  for i = 1, #writes do locks[i] = base .. writes[i][1] .. ':lock' end
  local holders = call('MGET', unpack(locks))

  local id, token, keep, lines, progress, field
  local function store_lines() append_log(id, lines, keep) end
  local function store_progress() set_progress(q, id, progress) end
  local function store(part)
    local is_done, cause = xpcall(part, with_line)
    if not is_done then errors[#errors + 1], errors[#errors + 2] = id, cause end
  end
  for i = 1, #writes do
    id, token, keep, lines, progress, field = unpack(writes[i])
    if holders[i] == token then
      if lines[1] then store(store_lines) end
      if progress[1] then store(store_progress) end
      if field then try('HSET', base .. id, unpack(writes[i], FIRST_FIELD)) end
    end
  end
end
