--#include base

-- Whether `meta` differs from a JSON object of fields and their values, false for none.
local function differs_from(expected)
  for name, value in pairs(cjson.decode(expected)) do
    if call('HGET', base .. 'meta', name) ~= value then return true end
  end
  return false
end
