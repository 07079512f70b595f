local raw = require "jobrun.internal.c.raw"

---Gets the state of `math.random`, having set it if one is given.
---@param state? string
---@return string
return function(state)
  return raw.random_state(math.random, state)
end
