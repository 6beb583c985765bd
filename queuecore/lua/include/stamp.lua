--#include base
-- A small hash's fields, and a stamp that changes with any of them. '' if there are none.

local function stamped_fields(key)
  local fields = try('HGETALL', key)
  if fields.err or #fields == 0 then return {}, '' end
  return fields, redis.sha1hex(table.concat(fields, '\0'))
end
