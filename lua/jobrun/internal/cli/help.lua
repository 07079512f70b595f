-- The text of --help: jobrun's own, and a job's.
local commands = require "jobrun.internal.cli.commands"
local exec_flags = require "jobrun.internal.cli.exec.flags"
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local settings = require "jobrun.internal.config.settings"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local yaml_writer = require "jobrun.internal.data.yaml_writer"

local description = lazy "jobrun.internal.config.description"

local help = {}

local MOST_OTHER_KEYS = 200
local LONGEST_CHOICES = 4000
local SHORT_FORMS = { ranks_per_node = "-n, ", quiet = "-q, " }

---@alias jobrun.FlagHelp {usage: string, about: string}

---@param flag string
---@param takes? string
---@param about string
---@return jobrun.FlagHelp
local function described(flag, takes, about)
  return { usage = flag .. (takes and " " .. takes or ""), about = about }
end

---@return jobrun.FlagHelp[]
function help.launch_flags()
  local flags = {}
  for index, setting in ipairs(settings.launch) do
    local flag = (SHORT_FORMS[setting.key] or "") .. "--" .. setting.key:gsub("_", "-")
    local about = assert(setting.help)
    if setting.takes and setting.default then
      about = ("%s (default: %s)"):format(about, tree.word(setting.default))
    end
    flags[index] = described(flag, setting.takes, about)
  end
  flags[#flags + 1] = described("--sweep", "KEY=[VALUE,...]", "one run for each value; may be repeated")
  flags[#flags + 1] = described("--version", nil, "jobrun's version")
  return flags
end

---@return jobrun.FlagHelp[]
function help.exec_flags()
  local flags = {}
  for _, name in ipairs(text.sorted_keys(exec_flags)) do
    local flag = exec_flags[name]
    if flag.help then
      flags[#flags + 1] = described("--" .. name, flag.takes, flag.help)
    end
  end
  return flags
end

---@param name string
---@return string
function help.of_command(name)
  local lines = {}
  for _, command in ipairs(commands) do
    if command.name == name then
      lines[1] = ("usage: %s\n\n%s\n\nExample:\n  %s\n"):format(command.usage, command.about, command.example)
    end
  end
  if name == "run" then
    lines[2] = "\nOther commands, each with its own --help:\n"
    for index = 2, #commands do
      lines[#lines + 1] = ("  %-10s%s\n"):format(commands[index].name, commands[index].summary)
    end
  end
  if name == "run" or name == "exec" then
    local flags = name == "run" and help.launch_flags() or help.exec_flags()
    lines[#lines + 1] = "\nFlags:\n"
    for _, flag in ipairs(flags) do
      lines[#lines + 1] = ("  %s\n      %s\n"):format(flag.usage, flag.about)
    end
  end
  return table.concat(lines)
end

---@param option jobrun.Option
---@return string
local function type_of(option)
  local words = {}
  for index, choice in ipairs(option.choices or {}) do
    words[index] = tree.word(choice)
  end
  local parts = { option.type }
  if #words > 0 then
    table.insert(parts, ": " .. table.concat(words, "|"))
  end
  if option.of then
    table.insert(parts, " of " .. option.of)
  end
  if option.pick then
    table.insert(parts, (" (%s)"):format(option.pick))
  end
  if option.min and option.max then
    table.insert(parts, (", %s to %s"):format(option.min, option.max))
  elseif option.min then
    table.insert(parts, " >= " .. option.min)
  elseif option.max then
    table.insert(parts, " <= " .. option.max)
  end
  return table.concat(parts)
end

---@param node jobrun.Node
---@return string
local function brief(node)
  return text.excerpt(yaml_writer.inline(node), 60)
end

---@param variant jobrun.Variant
---@param most integer
---@return string[][] rows Each key that is no option, with its value.
function help.other_keys(variant, most)
  local rows, root = {}, tree.without(variant.root, settings.own_keys)
  for _, name in ipairs(keypath.all(root, most * 10)) do
    local node = keypath.get(root, name)
    if node and not node.keys and not variant.declarations.by_name[name] then
      if #rows < most then
        rows[#rows + 1] = { text.excerpt(name), brief(node) }
      elseif #rows == most then
        rows[#rows + 1] = { "..." }
      end
    end
  end
  return rows
end

---@param composition jobrun.Composition
---@return string
local function group_table(composition)
  local rows = { { "group", "this job", "choices" } }
  for _, group in ipairs(composition:list()) do
    local choices = text.excerpt(table.concat(group.choices, " "), LONGEST_CHOICES)
    table.insert(rows, { text.excerpt(group.key), text.excerpt(group.chosen), choices })
  end
  return text.columns(rows, "  ")
end

---@param request jobrun.Request
---@return string
function help.of_job(request)
  request.command = "show"
  local config, job = request.config, description.read(request)
  local variant = job:outline()
  job.problems:raise_any()
  local rows = { { "option", "type", "default", "this job", "" } }
  for _, option in ipairs(variant.declarations.options) do
    local default = "required"
    if option.default then
      default = brief(option.default)
    elseif option.optional then
      default = "none"
    end
    local node = keypath.get(variant.root, option.name)
    rows[#rows + 1] = { option.name, type_of(option), default, node and brief(node) or "", option.help or "" }
  end
  local others = help.other_keys(variant, MOST_OTHER_KEYS)
  local parts = { ("usage: jobrun [FLAG...] %s [KEY=VALUE...] [-- ARG...]\n\n"):format(text.shell_word(config)) }
  table.insert(parts, #rows > 1 and text.columns(rows, "  ") or "This job declares no options.\n")
  if job.composition and job.composition.groups[1] then
    table.insert(parts, "\n" .. group_table(job.composition))
  end
  if #others > 0 then
    table.insert(parts, "\nOther keys:\n" .. text.columns(others, "  "))
  end
  return table.concat(parts) .. "\n`jobrun --help` lists the flags.\n"
end

return help
