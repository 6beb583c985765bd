--#include base
-- A job's `removeOnFail`, for failures that no worker reports. Workers send it: see outcomes.py.

-- Returns how many failed jobs to keep and for how long (ms), each nil for no limit.
-- A count of 0 means that this job is deleted, and no other.
local function remove_on_fail(key)
  local rule = decode_object(try('HGET', key, 'opts')).removeOnFail
  if type(rule) ~= 'table' then rule = {count = rule == true and 0 or rule} end
  local count, age = tonumber(rule.count), tonumber(rule.age)
  return count and count >= 0 and math.floor(count) or nil, age and age >= 0 and age * 1000 or nil
end
