-- Runs the `configure` hook on plain data, and takes back what it leaves.
local json_writer = require "jobrun.internal.data.json_writer"
local keypath = require "jobrun.internal.data.keypath"
local plain = require "jobrun.internal.data.plain"
local supervisor = require "jobrun.internal.c.supervisor"
local text = require "jobrun.internal.base.text"
local traceback = require "jobrun.internal.data.traceback"
local tree = require "jobrun.internal.data.tree"

local configure = {}

---@param hook function
---@return jobrun.Source
local function source_of(hook)
  local info = debug.getinfo(hook, "S")
  return {
    name = ("%s:%d (configure)"):format(info.source:match("^@(.*)") or info.short_src, info.linedefined),
    layer = math.maxinteger,
  }
end

---Keeps the old node, and so its line, wherever the value is the same.
---@param old? jobrun.Node
---@param new jobrun.Node
---@return jobrun.Node
local function keep_unchanged(old, new)
  if not old or (old.keys == nil) ~= (new.keys == nil) or (old.items == nil) ~= (new.items == nil) then
    return new
  elseif new.value ~= nil then
    return old.value == new.value and math.type(old.value) == math.type(new.value) and old or new
  end
  local result = tree.copy(new)
  local is_same = #(old.items or old.keys) == #(new.items or new.keys)
  for index, item in ipairs(new.items or {}) do
    result.items[index] = keep_unchanged(old.items[index], item)
    is_same = is_same and result.items[index] == old.items[index]
  end
  for _, key in ipairs(new.keys or {}) do
    result.fields[key] = keep_unchanged(old.fields[key], new.fields[key])
    is_same = is_same and result.fields[key] == old.fields[key]
  end
  return is_same and old or result
end

---`command` is expanded afterwards, so words that the hook adds to it may be templates. Text that is
---already a value somewhere may have come from outside, and stays text.
---@param command jobrun.Node
---@param before jobrun.Node
---@param source jobrun.Source
---@return jobrun.Node
local function with_templates(command, before, source)
  local result, values = tree.copy(command), nil
  for index, word in ipairs(command.items) do
    if word.source == source and type(word.value) == "string" and word.value:find("${", 1, true) then
      values = values or json_writer.encode(plain.from_node(tree.without(before, { command = true })))
      local is_a_value = values:find(json_writer.encode(word.value), 1, true)
      result.items[index] = is_a_value and word or { value = word.value, source = source }
    end
  end
  return result
end

---It runs in this process, since the other hooks may rely on what it leaves in Lua's state.
---@param hook fun(opt: table): any
---@param opt table
---@param is_supervised boolean A front process would end what it has started.
---@return boolean ok
---@return any result
local function call(hook, opt, is_supervised)
  local timeout = opt.launch.stall_timeout
  if not is_supervised or not timeout or timeout <= 0 then
    return xpcall(hook, traceback.handler, opt)
  end
  -- So that what it writes is seen to be written.
  io.stdout:flush()
  io.stdout:setvbuf "no"
  local message =
    "jobrun: configure wrote nothing for %s s; if that is no fault, raise launch.stall_timeout. It is at:\n"
  supervisor.exit_on_stall(timeout, message:format(timeout))
  local ok, result = xpcall(hook, traceback.handler, opt)
  supervisor.exit_on_stall()
  return ok, result
end

---@param hook fun(opt: table): any
---@param before jobrun.Node
---@param problems jobrun.Problems
---@param is_supervised boolean
---@return jobrun.Node? after
function configure.run(hook, before, problems, is_supervised)
  local opt, source, is_sound = plain.from_node(before), source_of(hook), true
  local ok, result = call(hook, opt, is_supervised)
  if not ok then
    return problems:add("configure failed: " .. result)
  elseif type(result) == "table" and result ~= opt then
    problems.warn("configure's result", source.name .. ": what it returns is ignored; change `opt` itself")
  end
  local after = plain.to_node(opt, {
    source = source,
    report = function(path, problem)
      is_sound = false
      problems:add(("%s: %s: %s"):format(source.name, #path > 0 and text.excerpt(keypath.join(path)) or "opt", problem))
    end,
  })
  if not is_sound or not after.keys then
    return nil
  end
  for _, key in ipairs { "extends", "options", "sweep" } do
    if after.fields[key] then
      return problems:add_at(after.fields[key], key, "this key is read before configure runs, which cannot set it")
    end
  end
  after = tree.copy(keep_unchanged(before, after))
  local command = after.fields.command
  if command and command.items then
    after.fields.command = with_templates(command, before, source)
  end
  return after
end

return configure
