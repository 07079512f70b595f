-- jobrun complete WORD...: for the shells' completion, what the last word could become, one a line.
-- With no answer, they offer file names.
local arguments = require "jobrun.internal.cli.arguments"
local commands = require "jobrun.internal.cli.commands"
local exec_flags = require "jobrun.internal.cli.exec.flags"
local fs = require "jobrun.internal.base.fs"
local help = require "jobrun.internal.cli.help"
local lazy = require "jobrun.internal.base.lazy"
local output = require "jobrun.internal.cli.output"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local description = lazy "jobrun.internal.config.description"

local MOST_KEYS = 2000
local TAKES_CONFIG = { run = true, show = true, submit = true }
local TAKES_FLAGS = { run = true, show = true, submit = true, exec = true, resume = true, bench = true }

---The words so far may set the dialect, and choose files that have further groups.
---@param words string[]
---@param config string
---@return jobrun.Description
local function read_job(words, config)
  local request = user_error.catch(arguments.parse, "show", words) or arguments.parse("show", { config })
  request.config = fs.expand_home(config)
  return description.read(request)
end

---@param words string[]
---@param config string
---@param word string It has a =.
---@return string[]
local function choices_for(words, config, word)
  local composition, choices = read_job(words, config).composition, {}
  local start, key = word:match("^(%+?([^=]*)=)")
  for index, name in ipairs(composition and composition:choices_of(key) or {}) do
    choices[index] = start .. name
  end
  return choices
end

---@param words string[]
---@param config string
---@return string[]
local function keys_of(words, config)
  local job = read_job(words, config)
  local variant, keys = job:variant {}, { "seed=" }
  for _, group in ipairs(job.composition and job.composition.groups or {}) do
    keys[#keys + 1] = group.key .. "="
  end
  for _, row in ipairs(help.other_keys(variant, MOST_KEYS)) do
    if row[2] then
      keys[#keys + 1] = row[1] .. "="
    end
  end
  for _, option in ipairs(variant.declarations.options) do
    keys[#keys + 1] = option.name .. "="
  end
  return keys
end

---@param command table
---@return string[]
local function flags_of(command)
  local flags = { "--help", table.unpack(command.switches or {}) }
  local function add(list)
    for _, flag in ipairs(list) do
      flags[#flags + 1] = flag.usage:match("%-%-[%w-]+")
    end
  end
  if TAKES_FLAGS[command.name] then
    add(help.launch_flags())
  end
  if command.name == "exec" then
    add(help.exec_flags())
  end
  return flags
end

---@param flag string
---@return string[]? values Nil unless it takes one.
local function values_of(flag)
  local name = flag == "-n" and "ranks-per-node" or flag:match("^%-%-(.*)$")
  local takes = (arguments.flags[name] or exec_flags[name] or {}).takes
  if not takes then
    return nil
  end
  local values = {}
  if takes:find("|") then
    for word in takes:gmatch("[^|]+") do
      if word ~= "N" then
        values[#values + 1] = word
      end
    end
  end
  return values
end

---@param before string[]
---@param word string
---@return string[]
local function candidates(before, word)
  local command, names, operand = commands[1], {}, nil
  for index = 2, #commands do
    names[#names + 1] = commands[index].name
    if commands[index].name == before[1] then
      command = commands[index]
    end
  end
  local first = command == commands[1] and 1 or 2
  for index = first, #before do
    if not operand and not before[index]:find("^%-") and not values_of(before[index - 1] or "") then
      operand = before[index]
    end
    if before[index] == "--" or operand and command.name == "exec" then
      return {}
    end
  end
  local values = values_of(before[#before] or "")
  if values then
    return values
  elseif word:find("^%-") then
    return flags_of(command)
  elseif #before == 0 then
    return names
  elseif operand and TAKES_CONFIG[command.name] then
    local words = table.move(before, first, #before, 1, {})
    return user_error.catch(word:find("=", 1, true) and choices_for or keys_of, words, operand, word) or {}
  end
  return {}
end

---@param words string[]
---@return integer status
return function(words)
  local word = table.remove(words) or ""
  return output(function()
    local fitting = {}
    for _, candidate in ipairs(candidates(words, word)) do
      -- A key is the config's text, and a shell would take some characters for its own.
      if candidate:sub(1, #word) == word and candidate:find("^[%w_.=/@+-]+$") then
        fitting[candidate .. "\n"] = true
      end
    end
    return table.concat(text.sorted_keys(fitting))
  end)
end
