-- For errors that a script catches, so that they cost only one job.

-- A handler for xpcall. Returns the text as Lua writes its own errors: 'user_script:LINE: cause'.
local function with_line(raised)
  if type(raised) ~= 'table' then return raised end
  -- Scripts have no debug library. The levels above are pcall, this handler and redis.call.
  local CALLER_LEVEL = 4
  local _, place = pcall(error, '', CALLER_LEVEL)
  return tostring(place) .. raised.err
end
