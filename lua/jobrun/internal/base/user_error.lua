-- An error that is the input's fault: its text is the whole story, and needs no traceback.
local user_error = {}

---@class jobrun.Refusal
---@field text string
local Refusal = {
  __tostring = function(self)
    return self.text
  end,
}

---@param format string
---@param ... any
---@return any never So that it can end an `or`.
function user_error.raise(format, ...)
  error(setmetatable({ text = format:format(...) }, Refusal))
end

---@param err any
---@return any
local function keep_or_trace(err)
  return getmetatable(err) == Refusal and err or debug.traceback(tostring(err), 2)
end

---Calls `work`. A refusal becomes `nil, text`; any other error goes on.
---@generic T
---@param work fun(...): T
---@param ... any
---@return T? result
---@return string? text
function user_error.catch(work, ...)
  local ok, result = xpcall(work, keep_or_trace, ...)
  if ok then
    return result
  end
  if getmetatable(result) ~= Refusal then
    error(result, 0)
  end
  return nil, tostring(result)
end

return user_error
