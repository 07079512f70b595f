-- Runs Lua files, and builds nodes from the tables that they return.
local encoding = require "jobrun.internal.data.encoding"
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local plain = require "jobrun.internal.data.plain"
local text = require "jobrun.internal.base.text"
local traceback = require "jobrun.internal.data.traceback"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"

local lines = lazy "jobrun.internal.data.lines"

local lua_reader = {}

local MOST_PROBLEMS = 50

---@param content string
---@param path string
---@return function? chunk
---@return string? problem
function lua_reader.compile(content, path)
  local chunk, problem = load(content:find("^#!") and "--" .. content or content, "@" .. path, "t")
  local line, message = (problem or ""):match(":(%d+): (.*)$")
  if not line then
    return chunk, problem and ("%s: %s"):format(path, problem)
  end
  local is_curly = text.has_curly_quotes(encoding.line(content, math.tointeger(line) or 1))
  -- Lua's own message cuts a long path short.
  return nil, ("%s:%s: %s%s"):format(path, line, message, is_curly and "; " .. text.CURLY_QUOTES or "")
end

---@param path string[]
---@return boolean
local function is_hook(path)
  return path[1] == "hooks" and (#path == 2 or #path == 3 and (path[2] == "job" or path[2] == "templates"))
end

---@param path string[]
---@return boolean
function lua_reader.is_top_level(path)
  return #path == 1
end

---@param value table
---@param source jobrun.Source
---@param content string The text that made the table.
---@param key? string Where the table is in the one that the text returns.
---@param takes_function? fun(path: string[]): boolean By default, where a description has its hooks.
---@return jobrun.Node
function lua_reader.to_node(value, source, content, key, takes_function)
  local faults = {}
  local root = plain.to_node(value, {
    source = source,
    has_templates = true,
    takes_function = takes_function or is_hook,
    report = function(path, problem)
      if #faults < MOST_PROBLEMS then
        faults[#faults + 1] = { path = table.move(path, 1, #path, 1, {}), problem = problem }
      end
    end,
  })
  source.find_lines = function()
    lines.annotate(root, content, true, key)
  end
  local messages = {}
  for index, fault in ipairs(faults) do
    local name = text.excerpt(keypath.join(fault.path))
    messages[index] = ("%s: %s%s"):format(
      tree.where((keypath.follow(root, fault.path))),
      name ~= "" and name .. ": " or "",
      fault.problem
    )
  end
  if #messages > 0 then
    user_error.raise("%s", table.concat(messages, "\njobrun: "))
  end
  return root
end

---@param content string
---@param source jobrun.Source
---@param takes_function? fun(path: string[]): boolean As for `to_node`.
---@return jobrun.Node
function lua_reader.read(content, source, takes_function)
  local chunk, problem = lua_reader.compile(content, source.name)
  local ok, result = false, problem
  if chunk then
    ok, result = xpcall(chunk, traceback.handler)
  end
  if not ok then
    user_error.raise("%s", result)
  elseif type(result) ~= "table" then
    user_error.raise(
      '%s: it returns %s, and must return a table; end it with, say, `return { network = "patchnet" }`',
      source.name,
      result == nil and "nothing" or "a " .. type(result)
    )
  end
  return lua_reader.to_node(result --[[@as table]], source, content, nil, takes_function)
end

return lua_reader
