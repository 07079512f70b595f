-- An error that is the input's fault: its text is the whole story, and needs no traceback.
local user_error = {}

---@class jobrun.UserError
---@field text string
local UserError = {
  __tostring = function(self)
    return self.text
  end,
}

---@param format string
---@param ... any
---@return any never
function user_error.raise(format, ...)
  error(setmetatable({ text = format:format(...) }, UserError))
end

---@param err any
---@return any
local function keep_or_trace(err)
  return getmetatable(err) == UserError and err or debug.traceback(tostring(err), 2)
end

---Calls `work`. A user error becomes `nil, text`; any other error goes on.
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
  if getmetatable(result) ~= UserError then
    error(result, 0)
  end
  return nil, tostring(result)
end

return user_error
