-- Warns of a call that may be a mistake, where an error would stop jobs that are right.
local warning = {}

local is_given = {}

---@return string place The innermost line of the job's own code, ending in ": "; or nothing.
local function call_site()
  local own = debug.getinfo(1, "S").source:match "^(.*)internal.base.warning"
  for level = 3, math.huge do
    local frame = debug.getinfo(level, "Sl")
    if not frame then
      break
    elseif frame.currentline > 0 and frame.source:sub(1, #own) ~= own then
      return ("%s:%d: "):format(frame.short_src, frame.currentline)
    end
  end
  return ""
end

---Writes to stderr, once for each line of the job that leads here.
---@param message string
function warning.once(message)
  local line = ("warning: %s%s\n"):format(call_site(), message)
  if not is_given[line] then
    is_given[line] = true
    io.stderr:write(line)
  end
end

return warning
