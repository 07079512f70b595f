-- Reads the command line of `jobrun exec`. Nothing after PROGRAM is looked at.
local FLAGS = require "jobrun.internal.cli.exec.flags"
local arguments = require "jobrun.internal.cli.arguments"
local lazy = require "jobrun.internal.base.lazy"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local spelling = lazy "jobrun.internal.base.spelling"

local SHORT = { m = "module", r = "redirects", t = "tee", n = "ranks-per-node", q = "quiet", h = "help" }
-- In SparK's mode every other flag is the program's.
local SHARED_WITH_SPARK = { ["node-rank"] = true, ["master-port"] = true }

---@class jobrun.ExecLine
---@field given table<string, string> torchrun's flags; "1" for one without a value.
---@field own string[] jobrun's flags, as words for its own parser.
---@field program? string
---@field args string[]

---@param name string
---@return jobrun.ExecFlag|jobrun.Flag?
local function flag_named(name)
  local own = arguments.flags[name]
  if FLAGS[name] then
    return FLAGS[name]
  elseif own and (own.setting or name == "help" or name == "sweep") then
    return own
  end
  return nil
end

---torchrun takes any beginning of a flag that fits only one. A newer flag takes no beginning away from an older one.
---@param name string
---@param word string
---@return string
local function full_name(name, word)
  if flag_named(name) then
    return name
  end
  local names, fitting = text.sorted_keys(FLAGS), {}
  for _, known in ipairs(text.sorted_keys(arguments.flags)) do
    if flag_named(known) then
      names[#names + 1] = known
    end
  end
  for _, known in ipairs(names) do
    if #name > 1 and known:sub(1, #name) == name and not flag_named(known).is_sparks then
      fitting[#fitting + 1] = known
    end
  end
  local older = {}
  for _, known in ipairs(fitting) do
    if not flag_named(known).gives_way then
      table.insert(older, known)
    end
  end
  if #older == 1 then
    return older[1]
  elseif #fitting ~= 1 then
    local nearest = spelling.nearest(name, names)
    local hint = nearest and ("did you mean --%s?"):format(nearest) or "the program's own flags go after it"
    user_error.raise("unknown flag %s; %s", text.quote(word), hint)
  end
  return fitting[1]
end

---@param line jobrun.ExecLine
---@param name string
---@param value? string
local function set(line, name, value)
  local flag = FLAGS[name]
  if not flag then
    table.insert(line.own, "--" .. name .. (value and "=" .. value or ""))
  elseif flag.instead then
    user_error.raise("--%s is not supported: %s", name, flag.instead)
  else
    line.given[flag.alias or name] = value or "1"
  end
end

---@param line jobrun.ExecLine
local function read_variables(line)
  for _, name in ipairs { "max-restarts", table.unpack(text.sorted_keys(FLAGS)) } do
    local value, flag = os.getenv("PET_" .. name:upper():gsub("%-", "_")), assert(flag_named(name))
    if value and value ~= "" and (flag.takes or value ~= "0") then
      set(line, name, flag.takes and value or nil)
    end
  end
end

---@param word string
---@return string? name Nil unless the word is a flag.
---@return string? value If it is in the same word.
local function split_flag(word)
  local name, value = word:match("^%-%-([^=]+)=?(.*)$")
  local has_equals = word:find("=", 1, true)
  if name then
    return (name:gsub("_", "-")), has_equals and value
  end
  local letter, attached = word:match("^%-(%a)=?(.*)$")
  if attached == "" and not has_equals then
    attached = nil
  end
  return SHORT[letter] or letter, attached
end

---@param words string[]
---@return jobrun.ExecLine
local function parse(words)
  local line, at, spark_from = { given = {}, own = {}, args = {} }, 1, nil
  read_variables(line)
  for index, word in ipairs(words) do
    local is_flag_or_value = word:find("^%-") or (words[index - 1] or ""):find("^%-[^=]*$")
    if word:find("^%-%-main[-_]py[-_]relpath") then
      spark_from = index
    end
    if spark_from or not is_flag_or_value or word:find("%.py$") then
      break
    end
  end
  while words[at] do
    local word = words[at]
    local name, value = split_flag(word)
    local flag = name and flag_named(name)
    if spark_from and not (flag and (flag.is_sparks or SHARED_WITH_SPARK[name] or at < spark_from)) then
      table.insert(line.args, word)
    elseif not name then
      if word == "--" then
        at = at + 1
      end
      line.program, line.args = words[at], table.move(words, at + 1, #words, 1, {})
      return line
    else
      name = full_name(name, word)
      flag = assert(flag_named(name))
      if flag.takes and not value then
        at = at + 1
        value = words[at]
        if not value then
          user_error.raise("%s needs a value: %s", word, flag.takes)
        end
      elseif value and not flag.takes then
        user_error.raise("--%s takes no value", name)
      end
      set(line, name, value)
    end
    at = at + 1
  end
  line.program = line.given["main-py-relpath"]
  return line
end

---@param words string[]
---@return string[]? words With SparK's default program, if they have a flag of SparK's and name no script.
local function with_default_program(words)
  local first
  for index, word in ipairs(words) do
    local name = split_flag(word)
    if word:find("%.py$") or name == "main-py-relpath" then
      return nil
    elseif not first and name and (FLAGS[name] or {}).is_sparks then
      first = index
    end
  end
  if first then
    local completed = table.move(words, 1, #words, 1, {})
    table.insert(completed, first, "--main_py_relpath=main.py")
    return completed
  end
end

---@param words string[]
---@return jobrun.ExecLine
return function(words)
  local completed = with_default_program(words)
  local line = completed and user_error.catch(parse, words)
  line = line and line.program and line or parse(completed or words)
  -- A pod's number is nothing to a job that is asked to run alone. A flag comes later, and so replaces it.
  local node_rank = os.getenv("PET_NODE_RANK") or ""
  if node_rank ~= "" and not (line.given.standalone or line.given.nnodes == "1") then
    table.insert(line.own, 1, "--node-rank=" .. node_rank)
  end
  return line
end
