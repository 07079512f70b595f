-- Python's stacks as lists of "FILE:LINE: in NAME", innermost first.
local python_frames = {}

---@param stack string[]
---@return string[] frames
function python_frames.without_jobrun(stack)
  local list, was_own = {}, false
  for _, frame in ipairs(stack) do
    -- jobrun's code is in a file in memory, and a -c program starts it.
    was_own = frame:find "^/proc/%d+/fd/%d+/" ~= nil or was_own and frame:find "^<string>:" ~= nil
    if not was_own and not frame:find "^<frozen importlib" then
      table.insert(list, frame)
    end
  end
  return list
end

---@param written string What faulthandler has written, perhaps after other text.
---@return string[]? frames The last stack's, which is the main thread's. Nil if none was written.
function python_frames.parse(written)
  local stack, list = written:match '^.*%(most recent call first%):(\n  File ".*)$', {}
  if not stack then
    return nil
  end
  for file, line, name in stack:gmatch 'File "(.-)", line (%d+) in ([^\n]*)' do
    table.insert(list, ("%s:%s: in %s"):format(file, line, name))
  end
  return python_frames.without_jobrun(list)
end

---@param place string A frame, or any line that names a file.
---@return boolean is_installed It is in a library, and not among the job's own files.
function python_frames.is_installed(place)
  return (place:find "/%a+%-packages/" or place:find "/lib/python[%d.]+t?/" or place:find "<frozen ") ~= nil
end

return python_frames
