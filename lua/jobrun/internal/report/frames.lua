-- The frames of a stack that tell a user where a rank is, innermost first.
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

---@param written string The end of a program's stderr.
---@return string[]? frames The main thread's, which faulthandler prints last.
function frames.of_python(written)
  local list = {}
  local stack = written:match('^.*%(most recent call first%):(\n  File ".*)$') or ""
  for file, line, name in stack:gmatch('File "(.-)", line (%d+) in ([^\n]*)') do
    table.insert(list, ("%s:%s: in %s"):format(file, line, name))
  end
  if #list > 0 then
    return list
  end
end

return frames
