--#include base
-- The one rule for what a parent does about a child that will not complete. Scripts that change
-- jobs carry it out, and relatives.lua reads it to forecast them.

local last_parent

-- Job keys are "<prefix>:<queue>:<id>", but a prefix or an id may hold colons too.
-- Siblings mostly end in a row, so the last parent is kept.
local function parent_of(parent_key, parent_json)
  if not last_parent or last_parent.key ~= parent_key or last_parent.json ~= parent_json then
    local flags = decode_object(parent_json)
    if type(flags.queueKey) ~= 'string' then return nil end
    local prefix = flags.queueKey .. ':'
    last_parent = {key = parent_key, json = parent_json, prefix, parent_key:sub(#prefix + 1), flags}
  end
  return unpack(last_parent)
end

-- `flags` are the child's `on_failure`. `cause` is 'failure' for a child that has failed or was
-- cancelled, and can still be retried. Any other cause deleted it: see delete.lua.
-- Returns 'waits' (for this child), 'fails', 'continues' (at once), or that the parent goes on
-- without it: 'ignored' (and keeps the reason) or 'dropped'.
local function effect_on_parent(flags, cause)
  if cause == 'remove' then return 'dropped' end
  if flags.fpof == true then return 'fails' end
  if flags.cpof == true then return 'continues' end
  if flags.idof == true then return 'ignored' end
  if flags.rdof == true then return 'dropped' end
  return cause == 'failure' and 'waits' or 'fails'
end
