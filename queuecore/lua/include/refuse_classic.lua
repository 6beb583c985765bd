--#include classic
-- The start of every script that writes, unless it includes classic.lua to ask by itself.

do
  local refusal = classic_refusal(KEYS[1])
  if refusal then return refusal end
end
