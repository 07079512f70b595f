-- The text of --help: jobrun's own, and a job's.
local keypath = require "jobrun.data.keypath"
local settings = require "jobrun.job.settings"
local text = require "jobrun.base.text"
local tree = require "jobrun.data.tree"
local yaml_writer = require "jobrun.data.yaml_writer"

local help = {}

local MOST_OTHER_KEYS = 200

local USAGE = [[
usage: jobrun [FLAG...] CONFIG [OVERRIDE...] [-- ARG...]
       jobrun CONFIG --help
       jobrun show [--json] [--raw] [--explain KEY] [FLAG...] CONFIG [OVERRIDE...]

Runs the job that CONFIG (Lua, YAML or JSON) describes, on one or more ranks.
`show` prints the resolved description and starts nothing.

Overrides: a.b=1, --a.b=1, --a.b 1; --flag for true; +key=value to add a key.

Flags:
]]

---@return string
function help.usage()
  local lines = { USAGE }
  local function add(flag, about)
    lines[#lines + 1] = ("  %s\n      %s\n"):format(flag, about)
  end
  for _, setting in ipairs(settings.launch) do
    local flag = ("%s--%s %s"):format(
      setting.key == "ranks_per_node" and "-n, " or "",
      setting.key:gsub("_", "-"),
      setting.takes or ""
    )
    add(flag, setting.help .. (setting.takes and setting.default and (" (default: %s)"):format(tree.word(setting.default)) or ""))
  end
  add("--sweep KEY=[VALUE,...]", "one run for each value; may be repeated")
  add("-h, --help", "this text, or after CONFIG the job's options")
  add("--version", "jobrun's version")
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

---@param config string
---@param variant jobrun.Variant
---@return string
function help.of_job(config, variant)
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
