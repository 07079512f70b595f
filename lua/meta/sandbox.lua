---@meta jobrun.internal.c.sandbox

---What is left. Steps or bytes fall below zero when it runs out.
---@class jobrun.Budget
---@field steps integer
---@field bytes integer
---@field seconds number

local sandbox = {}

---As coroutine.resume, and charged to the budget.
---@param budget jobrun.Budget
---@param thread thread
---@param value any
---@return boolean ok
---@return any ...
function sandbox.resume(budget, thread, value) end

return sandbox
