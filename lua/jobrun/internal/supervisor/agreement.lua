-- A node's command, variables and arguments are code, so it never takes them from node 0. They may differ on purpose.
-- But where a node still has what a resume has replaced on node 0, the job must not start.
local json_writer = require "jobrun.internal.data.json_writer"
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local plain = require "jobrun.internal.data.plain"
local stored_description = require "jobrun.internal.rundir.stored_description"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"
local values = require "jobrun.internal.data.values"

local stored_groups = lazy "jobrun.internal.config.groups.stored"

local agreement = {}

local ARGS = "the words after --"

---@alias jobrun.Replaced {topic: string, value: string?}

---@param node jobrun.Node
---@return string
local function text_of(node)
  return json_writer.encode(plain.from_node(node))
end

---@param description jobrun.Node
---@return table<string, string> code By dotted key.
local function code_of(description)
  local command, variables = keypath.get(description, "command"), keypath.get(description, "launch.env")
  local code = { command = command and text_of(command) }
  for name, node in pairs(variables and variables.fields or {}) do
    code["launch.env." .. name] = text_of(node)
  end
  return code
end

---@param args string[]
---@return string
function agreement.args_text(args)
  return assert(values.encode(table.move(args, 1, #args, 1, {})))
end

---@param run jobrun.Run
---@return string[] choices Of its groups.
function agreement.choices(run)
  return plain.list(run.record.groups and stored_groups.choices(run.record.groups) or {})
end

---@param choices string[]
---@param others string[]
---@return string named Those that the others lack.
local function choices_beside(choices, others)
  local rest = {}
  for _, choice in ipairs(choices) do
    rest[text.excerpt(choice)] = true
  end
  for _, choice in ipairs(others) do
    rest[text.excerpt(choice)] = nil
  end
  return next(rest) and text.series(text.sorted_keys(rest)) or "no such choice"
end

---On node 0.
---@param description jobrun.Node
---@param status jobrun.Status
---@return jobrun.Replaced[]
function agreement.replaced(description, status)
  local current, replaced, is_listed = code_of(description), plain.list {}, {}
  local function add_if_replaced(topic, value)
    local key = topic .. "\0" .. (value or "")
    if value ~= current[topic] and not is_listed[key] then
      is_listed[key] = true
      table.insert(replaced, { topic = topic, value = value })
    end
  end
  local descriptions = {}
  if status.attempts > 1 then
    descriptions = stored_description.earlier(status.dir)
  end
  for _, earlier in ipairs(descriptions) do
    local code = code_of(earlier)
    for _, topics in ipairs { code, current } do
      for topic in pairs(topics) do
        add_if_replaced(topic, code[topic])
      end
    end
  end
  current[ARGS] = agreement.args_text(status.args)
  for _, earlier in ipairs(status.earlier_args or {}) do
    add_if_replaced(ARGS, agreement.args_text(earlier.args))
  end
  return replaced
end

---@param request jobrun.Request
---@param topic string
---@return boolean
local function was_typed_for_resume(request, topic)
  if not request.is_resumption or topic == ARGS then
    return request.has_new_args or false
  end
  for _, override in ipairs(request.overrides) do
    if keypath.overlaps(override.key, topic) then
      return true
    end
  end
  return false
end

---On another node. It refuses what is out of date, and names what merely differs.
---@param own jobrun.Run As this node planned it.
---@param adopted jobrun.Run With node 0's values.
---@param start jobrun.Start
---@return string[] warnings
function agreement.check(own, adopted, start)
  local request, code, theirs = own.description.request, code_of(adopted.tree), assert(adopted.shown)
  code[ARGS] = agreement.args_text(request.args)
  for _, replaced in ipairs(start.replaced) do
    if code[replaced.topic] == replaced.value and not was_typed_for_resume(request, replaced.topic) then
      user_error.raise(
        "a resume has changed %s on node 0, and not here; resume every node with the same change",
        text.excerpt(replaced.topic)
      )
    end
  end
  local warnings, their_code, differing = {}, code_of(theirs), {}
  their_code[ARGS] = start.args_text
  for _, topics in ipairs { code, their_code } do
    for topic in pairs(topics) do
      if code[topic] ~= their_code[topic] then
        differing[text.excerpt(topic)] = true
      end
    end
  end
  if next(differing) then
    table.insert(
      warnings,
      "this node differs from node 0, and keeps its own: " .. text.series(text.sorted_keys(differing))
    )
  end
  local choices = agreement.choices(own)
  if table.concat(choices, "\0") ~= table.concat(start.choices, "\0") then
    local message = "node 0 has %s, and this node %s; it takes node 0's values, and keeps its own hooks"
    table.insert(
      warnings,
      message:format(choices_beside(start.choices, choices), choices_beside(choices, start.choices))
    )
  end
  if request.afresh and not start.is_afresh then
    table.insert(warnings, "--afresh counts only on node 0")
  end
  for _, setting in ipairs(own.variant.applied) do
    local top, value = keypath.split(setting.key)[1], keypath.get(own.tree, setting.key)
    local is_plain_value = top ~= "launch" and top ~= "command" and not tree.is_template(setting.node)
    if value and is_plain_value and not tree.same(value, keypath.get(theirs, setting.key)) then
      table.insert(
        warnings,
        ("node 0 has another %s than this node was given, and wins"):format(text.excerpt(setting.key))
      )
    end
  end
  return warnings
end

return agreement
