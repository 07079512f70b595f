-- The frames of a stack that tell a user where a rank is, innermost first.
local python_frames = require "jobrun.internal.base.python_frames"

local frames = {}

---@param stack? string From the control block.
---@return string[]? frames Those of users' code, and one C function that it has called.
function frames.of_lua(stack)
  local list, kept = {}, 0
  for frame in (stack or ""):gmatch("[^\n]+") do
    if not frame:find("^jobrun/[%w_/]+%.lua:") and not frame:find("^%[C%]: in a function") then
      list[#list + 1] = frame:gsub(": in a function$", "")
      if not frame:find("^%[C%]") then
        kept = #list
      end
    end
  end
  while kept > 1 and list[2]:find("^%[C%]") do
    kept = kept - 1
    table.remove(list, 1)
  end
  if kept > 0 then
    return table.move(list, 1, kept, 1, {})
  end
end

---@param frame string
---@return string
local function from_package_on(frame)
  return frame:match "^.*/%a+%-packages/(.*)" or frame:match "^.*/lib/python[%d.]+t?/(.*)" or frame
end

---Of the libraries' frames it keeps only the innermost, and the one that the user's innermost has called.
---@param stack string[]
---@param most integer Beside those two.
---@return string[]
function frames.excerpt(stack, most)
  local own, first_own = {}, nil
  for index, frame in ipairs(stack) do
    if not python_frames.is_installed(frame) and #own < most then
      table.insert(own, frame)
      first_own = first_own or index
    end
  end
  local list = {}
  for index, frame in ipairs(stack) do
    if
      not first_own and index <= most or first_own and index < first_own and (index == 1 or index == first_own - 1)
    then
      table.insert(list, from_package_on(frame))
    end
  end
  return table.move(own, 1, #own, #list + 1, list)
end

return frames
