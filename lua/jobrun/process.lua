-- Runs other programs, for Lua descriptions and hooks.
local call_options = require "jobrun.internal.base.call_options"
local lazy = require "jobrun.internal.base.lazy"
local native = require "jobrun.internal.c.process"
local scalar = require "jobrun.internal.data.scalar"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"

local signal_name = lazy "jobrun.internal.report.signal_name"
local spare_argument = lazy "jobrun.internal.base.spare_argument"

local process = {}

local EXAMPLE = 'process.run { "ls", "-l" }'
local KEPT_STDERR_BYTES = 1000

---@param command any
---@return string[]? words
---@return string? problem
local function words_of(command)
  if type(command) == "string" then
    return nil, ("expected a list of words, as in %s, found text; no shell splits it"):format(EXAMPLE)
  elseif type(command) ~= "table" then
    return nil, ("expected a list of words, as in %s, found %s"):format(EXAMPLE, type(command))
  end
  local words = {}
  for index, word in ipairs(command) do
    if type(word) == "number" then
      words[index] = scalar.format_number(word)
    elseif type(word) ~= "string" then
      return nil, ("word %d must be text or a number, and is a %s"):format(index, type(word))
    elseif word:find("\0", 1, true) then
      return nil, ("word %d has a zero byte"):format(index)
    else
      words[index] = word
    end
  end
  local stray = next(call_options.beside_list(command))
  if math.type(stray) == "integer" and stray > #words then
    return nil, ("word %d is nil"):format(#words + 1)
  elseif stray ~= nil then
    return nil, ("the list takes only words, and has the key %s"):format(text.quote(tostring(stray)))
  elseif #words == 0 or words[1] == "" then
    return nil, ("the first word must name a program, as in %s"):format(EXAMPLE)
  end
  return words
end

---@param child jobrun.Child
---@return string output
---@return string stderr_tail
---@return jobrun.ChildEnd
local function read_until_exit(child)
  local pieces, tail = {}, ""
  while true do
    local out, err, ending = child:read()
    if out ~= "" then
      table.insert(pieces, out)
    end
    if err ~= "" then
      io.stderr:write(err)
      tail = (tail .. err):sub(-KEPT_STDERR_BYTES)
    end
    if ending then
      return table.concat(pieces), tail, ending
    end
  end
end

---Runs a program without a shell, and waits for it. What it writes to stderr is passed on.
---@param command (string|number)[] The program, which is looked for on the PATH, and its arguments.
---@return string? output All that it wrote to stdout; nil unless its status is 0.
---@return string? message With the end of its stderr.
---@return integer? status As a shell gives it: 128 + N after signal N, and 126 or 127 if it can't be started.
function process.run(command, ...)
  local words, problem = words_of(command)
  if not words then
    error(problem, 2)
  elseif ... ~= nil then
    local message = "process.run takes one list, with all the words, and no options"
    if spare_argument.is_written(2, message) then
      error(message, 2)
    end
  end
  local name = text.quote(words[1])
  local child <close>, reason, code = native.spawn(words)
  if not child then
    return nil, ("cannot run %s: %s"):format(name, reason), code == system.ENOENT and 127 or 126
  end
  local output, tail, ending = read_until_exit(child)
  if ending.code == 0 then
    return output
  end
  local message = ("%s exited with status %d"):format(name, ending.code)
  if ending.signal then
    message = ("%s was killed by %s"):format(name, signal_name(ending.signal))
  end
  tail = text.trim(text.escape_stray_bytes(tail))
  if tail ~= "" then
    message = message .. ": " .. tail
  end
  return nil, message, ending.code
end

return process
