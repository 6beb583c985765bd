--#include group_turns
--#include place
--#include receipt
-- The second half of an exchange: claiming jobs for a worker's free slots.

-- A job with more data than the first, in a call that would copy more than the second through Lua,
-- is cheaper for the client to fetch, though that takes a round trip.
local BULKY_JOB_BYTES, BULKY_CALL_BYTES = 4096, 131072
local MAX_PROMOTED, MAX_PROMOTED_IN_GROUPS = '500', '150'
local DEFAULT_WINDOW_MS = 1000

-- Makes the delayed jobs that are due ready. Returns the next due time, if there is one.
local function promote_due(q)
  local delayed = base .. 'delayed'
  q.promoted = true
  local first = next_due(base)
  if not first or first > now then return first end
  local due = call('ZRANGEBYSCORE', delayed, '-inf', '(' .. text((now + 1) * DUE_STEP),
    'WITHSCORES', 'LIMIT', '0', q.groups and MAX_PROMOTED_IN_GROUPS or MAX_PROMOTED)
  call('ZREMRANGEBYRANK', delayed, '0', text(#due / 2 - 1))
  for i = 1, #due, 2 do
    local id = due[i]
    local priority = try('HGET', base .. id, 'priority')
    if type(priority) == 'string' then
      call('HSET', base .. id, 'delay', '0', 'ext.readyOn', text(due_of(due[i + 1])))
    end
    push_ready(q, id, tonumber(priority) or 0)
    emit(q, 'waiting', 'jobId', id, 'prev', 'delayed')
  end
  write_arrivals(q)
  return next_due(base)
end

-- How many jobs the queue's limits allow now, and for how long they allow none, if that is known.
local function allowance(q, wanted)
  if q.paused then return 0 end
  local used = tonumber(call('GET', base .. 'limiter')) or 0
  -- A hold that has ended may have interrupted a window: see hold.lua.
  if used == 0 and q.rate_max and call('EXISTS', base .. 'ext:window') == 1 then
    call('RENAME', base .. 'ext:window', base .. 'limiter')
    used = tonumber(call('GET', base .. 'limiter')) or 0
  end
  local most = tonumber(q.rate_max) or tonumber(MANUAL_LIMIT)
  if used >= most then
    local rest = call('PTTL', base .. 'limiter')
    if rest >= 0 then return 0, rest + 1 end
    call('DEL', base .. 'limiter')
    used = 0
  end
  wanted = math.min(wanted, most - used)
  local concurrency = tonumber(q.concurrency)
  if concurrency then
    local stopping = count_stopping()
    wanted = math.min(wanted, concurrency - stopping - call('LLEN', base .. 'active'))
    if wanted <= 0 and stopping > 0 then return 0, ms_until_first_stop() end
  end
  return math.max(wanted, 0)
end

-- In place of a job's fields that the client must fetch: those that the claim reads or changes.
local function fields_before_claim(key)
  local names = {'ats', 'ext.note', 'ext.notedOn', 'ext.recalled'}
  local values = call('HMGET', key, unpack(names))
  local fields = {'ats', values[1] or '0'}
  for i = 2, #names do
    if values[i] then fields[#fields + 1], fields[#fields + 2] = names[i], values[i] end
  end
  return fields
end

-- For a parent whose child was retried after its release: see recall in parents.lua.
local function needs_child_again(key)
  call('HDEL', key, 'ext.recalled')
  return call('EXISTS', key .. ':dependencies') == 1
end

-- Returns the claimed ids, each one's fields as they were before the claim, the numbers of those
-- that the client must fetch, how many ids left the ready jobs, and the largest data to fetch.
-- A job's fields are two items: all of them with NUL between, and their number, which shows
-- whether one holds a NUL itself. A list for each job would be 6% of Redis's work.
local function claim_jobs(q, count, token, lease, worker)
  local ids, jobs, locks, claimed, partial, bytes_left = {}, {}, {}, 0, {}, MAX_BYTES
  local taken = q.groups and pop_in_turns(q, count) or pop_ready(count)
  local bulky, largest = math.max(BULKY_JOB_BYTES, BULKY_CALL_BYTES / #taken), 0
  for i = 1, #taken do
    local id = taken[i]
    local key = base .. id
    local size = tonumber(try('HSTRLEN', key, 'data'))
    local is_partial = size and (size > bytes_left or size > bulky)
      and (size > 0 or call('EXISTS', key) == 1)
    local fields = is_partial and fields_before_claim(key) or size and call('HGETALL', key) or {}
    local claims, has_note, was_recalled
    for at = 1, #fields, 2 do
      local name = fields[at]
      if name == 'ats' then claims = tonumber(fields[at + 1])
      elseif name == 'ext.note' then has_note = true
      elseif name == 'ext.recalled' then was_recalled = true end
    end
    if not size then
      -- Not a hash. It is set aside where an operator will see it.
      call('ZADD', base .. 'failed', now_text, id)
    elseif was_recalled and needs_child_again(key) then
      make_waiting_for_children(q, id)
    elseif fields[1] then
      if has_note then call('HDEL', key, 'ext.note', 'ext.notedOn') end
      call('HSET', key, 'processedOn', now_text, 'ats', claims and text(claims + 1) or '1', 'pb', worker)
      -- The order of these fields tells our claims from BullMQ's: see ops/inspect/attempts.py.
      emit(q, 'active', 'prev', 'waiting', 'jobId', id)
      local row = table.concat(fields, '\0')
      -- Past the budget, other fields than the data may be what is large.
      if is_partial then largest = math.max(largest, size > bytes_left and MAX_BYTES or size) end
      claimed, bytes_left = claimed + 1, bytes_left - #row
      ids[claimed], jobs[2 * claimed - 1], jobs[2 * claimed] = id, row, #fields
      locks[2 * claimed - 1], locks[2 * claimed] = key .. ':lock', token
      if is_partial then partial[#partial + 1] = claimed end
    end
  end
  if claimed > 0 then
    call('MSET', unpack(locks))  -- SET with PX costs Redis more than these two.
    local deadline = text(now + lease)
    for at = 1, 2 * claimed, 2 do call('PEXPIREAT', locks[at], deadline) end
    call('LPUSH', base .. 'active', unpack(ids))
    if q.rate_max and call('INCRBY', base .. 'limiter', text(claimed)) == claimed then
      call('PEXPIRE', base .. 'limiter', text(tonumber(q.rate_duration) or DEFAULT_WINDOW_MS))
    end
  end
  return ids, jobs, partial, #taken, largest
end
