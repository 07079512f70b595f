-- The text of --help: jobrun's own, and a job's.
local keypath = require "jobrun.data.keypath"
local settings = require "jobrun.job.settings"
local text = require "jobrun.base.text"
local tree = require "jobrun.data.tree"
local yaml_writer = require "jobrun.data.yaml_writer"

local help = {}

local MOST_OTHER_KEYS = 200

---@param lines string[]
---@param flag string
---@param takes? string
---@param about string
local function add_flag(lines, flag, takes, about)
  lines[#lines + 1] = ("  %s%s\n      %s\n"):format(flag, takes and " " .. takes or "", about)
end

---@param lines string[]
local function add_launch_flags(lines)
  for _, setting in ipairs(settings.launch) do
    local short = setting.key == "ranks_per_node" and "-n, " or setting.key == "quiet" and "-q, " or ""
    local default = setting.takes and setting.default and (" (default: %s)"):format(tree.word(setting.default))
    add_flag(lines, short .. "--" .. setting.key:gsub("_", "-"), setting.takes, setting.help .. (default or ""))
  end
  add_flag(lines, "--sweep", "KEY=[VALUE,...]", "one run for each value; may be repeated")
  add_flag(lines, "--version", nil, "jobrun's version")
end

---@param lines string[]
local function add_exec_flags(lines)
  local flags = require "jobrun.exec.flags"
  for _, name in ipairs(text.sorted_keys(flags)) do
    if flags[name].help then
      add_flag(lines, "--" .. name, flags[name].takes, flags[name].help)
    end
  end
end

---@param name string
---@return string
function help.of_command(name)
  local commands, lines = require "jobrun.cli.commands", {}
  for _, command in ipairs(commands) do
    if command.name == name then
      lines[1] = ("usage: %s\n\n%s\n\nExample:\n  %s\n"):format(command.usage, command.about, command.example)
    end
  end
  if name == "run" then
    lines[2] = "\nOther commands, each with its own --help:\n"
    for index = 2, #commands do
      lines[#lines + 1] = ("  %-8s%s\n"):format(commands[index].name, commands[index].summary)
    end
  end
  lines[#lines + 1] = (name == "run" or name == "exec") and "\nFlags:\n" or nil
  if name == "run" then
    add_launch_flags(lines)
  elseif name == "exec" then
    add_exec_flags(lines)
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
  local range = option.min and option.max and (", %s to %s"):format(option.min, option.max)
    or option.min and " >= " .. option.min
    or option.max and " <= " .. option.max
  return option.type
    .. (#words > 0 and ": " .. table.concat(words, "|") or "")
    .. (option.of and " of " .. option.of or "")
    .. (option.pick and (" (%s)"):format(option.pick) or "")
    .. (range or "")
end

---@param node jobrun.Node
---@return string
local function brief(node)
  return text.excerpt(yaml_writer.inline(node), 60)
end

---@param variant jobrun.Variant
---@return string[][]
local function other_keys(variant)
  local rows, root = {}, tree.without(variant.root, settings.own_keys)
  for _, name in ipairs(keypath.all(root, MOST_OTHER_KEYS * 10)) do
    local node = keypath.get(root, name)
    if node and not node.keys and not variant.declarations.by_name[name] then
      rows[#rows + 1] = #rows == MOST_OTHER_KEYS and { "..." }
        or #rows < MOST_OTHER_KEYS and { text.excerpt(name), brief(node) }
        or nil
    end
  end
  return rows
end

---@param request jobrun.Request
---@return string
function help.of_job(request)
  request.command = "show"
  local config, job = request.config, require("jobrun.job.description").read(request)
  local variant = job:variant {}
  job.problems:raise_any()
  local rows = { { "option", "type", "default", "this job", "" } }
  for _, option in ipairs(variant.declarations.options) do
    local default = option.default and brief(option.default) or option.optional and "none" or "required"
    local node = keypath.get(variant.root, option.name)
    rows[#rows + 1] = { option.name, type_of(option), default, node and brief(node) or "", option.help or "" }
  end
  local others = other_keys(variant)
  return ("usage: jobrun [FLAG...] %s [KEY=VALUE...] [-- ARG...]\n\n"):format(text.shell_word(config))
    .. (#rows > 1 and text.columns(rows, "  ") or "This job declares no options.\n")
    .. (#others > 0 and "\nOther keys:\n" .. text.columns(others, "  ") or "")
    .. "\n`jobrun --help` lists the flags.\n"
end

return help
