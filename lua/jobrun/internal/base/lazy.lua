-- Imports a module at its first use, since start-up is counted in milliseconds.
local require = require

---@param name string A module that returns a table or a function.
---@return any stand_in
return function(name)
  local meta = {}
  function meta.__index(_, key)
    local module = require(name)
    meta.__index = module
    return module[key]
  end
  function meta.__pairs()
    return pairs(require(name))
  end
  function meta.__len()
    return #require(name)
  end
  function meta.__call(_, ...)
    return require(name)(...)
  end
  return setmetatable({}, meta)
end
