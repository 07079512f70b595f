-- Reads the command line. It knows nothing yet of the job's keys.
local limits = require "jobrun.base.limits"
local refusal = require "jobrun.base.refusal"
local settings = require "jobrun.job.settings"
local spelling = require "jobrun.base.spelling"
local text = require "jobrun.base.text"

local arguments = {}

-- After the files and a sweep's values.
local FIRST_LAYER = limits.files + 2

---@class jobrun.Request
---@field command "run"|"show"
---@field config string
---@field overrides jobrun.Override[] Launch flags among them, in the order given.
---@field sweeps jobrun.Override[]
---@field late_flags {name: string, typed: string?, setting: string?}[] jobrun's flags after CONFIG.
---@field args string[]
---@field parent? integer The process that started jobrun.
---@field stamp? string Names a new run directory.
---@field help? boolean
---@field version? boolean
---@field json? boolean
---@field raw? boolean
---@field explain? string

---@class jobrun.Flag
---@field takes? string
---@field setting? string
---@field is_for_show? boolean

---@type table<string, jobrun.Flag>
local FLAGS = {
  help = {},
  version = {},
  sweep = { takes = "KEY=[VALUE,...]" },
  json = { is_for_show = true },
  raw = { is_for_show = true },
  explain = { takes = "KEY", is_for_show = true },
}
for _, setting in ipairs(settings.launch) do
  FLAGS[setting.key:gsub("_", "-")] = { takes = setting.takes, setting = setting.key }
end
local SHORT_FLAGS = { n = "ranks-per-node", h = "help", q = "quiet" }

---@class jobrun.Words
---@field list string[]
---@field at integer The next one.
---@field first integer The first of those that make up the current argument.

---@param words jobrun.Words
---@return string?
local function take(words)
  words.at = words.at + 1
  return words.list[words.at - 1]
end

---@param words jobrun.Words
---@param key string
---@param typed? string
---@return jobrun.Override
local function override_of(words, key, typed)
  local written = table.concat(words.list, " ", words.first, math.min(words.at - 1, #words.list))
  local plus, name = key:match("^(%+*)(.*)$")
  return {
    key = name,
    typed = typed,
    adds = plus ~= "",
    source = { name = "command line " .. text.quote(written), layer = FIRST_LAYER + words.first, is_word = true },
  }
end

---@param word string
---@return string? key
---@return string value
local function split_assignment(word)
  local key, space, value = word:match("^([^=]*[^=%s])(%s*)=(.*)$")
  return key, space ~= "" and value and value:match("^%s*(.*)$") or value
end

---@param request jobrun.Request
---@param words jobrun.Words
---@param name string
---@param typed? string
local function read_flag(request, words, name, typed)
  local flag, written = FLAGS[name], words.list[words.first]
  typed = typed or flag.takes and take(words) or nil
  if flag.takes and (not typed or typed:find("^%-%-")) then
    refusal.raise("%s needs a value: %s", text.excerpt(written), flag.takes)
  elseif typed and not flag.takes then
    refusal.raise("--%s takes no value", name)
  end
  if request.config and written:find("^%-%-") and name ~= "help" then
    table.insert(request.late_flags, { name = name, typed = typed, setting = flag.setting })
  end
  if name == "env" or name == "sweep" then
    local key, value = split_assignment(typed or "")
    if key then
      table.insert(
        name == "env" and request.overrides or request.sweeps,
        override_of(words, name == "env" and "launch.env." .. key or key, value)
      )
    else
      local hint = request.config
        and name == "env"
        and ("; for the job's own key write env=%s, and for jobrun's launch.env.NAME=VALUE"):format(
          text.shell_word(typed or "")
        )
      refusal.raise("--%s takes %s, found %s%s", name, flag.takes, text.quote(typed or ""), hint or "")
    end
  elseif flag.setting then
    table.insert(request.overrides, override_of(words, "launch." .. flag.setting, typed or "true"))
  else
    request[name] = typed or true
  end
end

---Whether the next word can be the value of the `--key` before it.
---@param words jobrun.Words
---@return boolean
local function value_follows(words)
  local word, after = words.list[words.at], words.list[words.at + 1]
  if not word or word:find("^%-%-") or word:find("^%-[nhq]$") or word:find("^%-n=?%d+$") then
    return false
  end
  return not word:find("^%+*[%w_][%w_.-]*%s*=") and not (after and after:find("^="))
end

---Takes the rest of `key = value` or `key =value`.
---@param words jobrun.Words
---@return string?
local function spaced_value(words)
  local value = (words.list[words.at] or ""):match("^=(.*)$")
  if value then
    take(words)
  end
  return value == "" and (take(words) or "") or value
end

---@param request jobrun.Request
---@param word string
local function refuse_word(request, word)
  local hint = word:find("^\xE2\x80[\x93\x94]") and "; that dash is not a hyphen, so type - or --"
    or text.has_curly_quotes(word) and "; " .. text.CURLY_QUOTES
  if word:find("^%-") and not request.config then
    local nearest = spelling.nearest(word:match("^%-*([^=]*)"), text.sorted_keys(FLAGS))
    hint = nearest and ("; did you mean --%s?"):format(nearest) or "; the job's own keys go after its config"
    refusal.raise("unknown flag %s%s", text.quote(word), hint)
  end
  refusal.raise(
    "unexpected argument %s%s",
    text.quote(word),
    hint or "; an override is key=value, and the job's arguments go after --"
  )
end

---@param request jobrun.Request
---@param words jobrun.Words
---@param word string
local function read_dashed(request, words, word)
  local letter, attached = word:match("^%-(%a)=?(.*)$")
  if SHORT_FLAGS[letter] and (attached == "" or word:find("^%-n[=%d]")) then
    return read_flag(request, words, SHORT_FLAGS[letter], attached ~= "" and attached or nil)
  end
  local key, typed = split_assignment(word)
  key = (key or word):match("^%-%-(.+)$")
  local name = key and key:gsub("_", "-")
  if FLAGS[name] and (request.command == "show" or not FLAGS[name].is_for_show) then
    return read_flag(request, words, name, typed)
  elseif FLAGS[name] and not request.config then
    refusal.raise("--%s is a flag of `jobrun show`", name)
  elseif not (key and request.config) then
    return refuse_word(request, word)
  end
  typed = typed or spaced_value(words) or value_follows(words) and take(words) or nil
  table.insert(request.overrides, override_of(words, key, typed))
end

---@param list string[]
---@return jobrun.Request
function arguments.parse(list)
  local request =
    { command = list[1] == "show" and "show" or "run", overrides = {}, sweeps = {}, late_flags = {}, args = {} }
  local words = { list = list, at = request.command == "show" and 2 or 1, first = 1 }
  while list[words.at] do
    words.first = words.at
    local word = assert(take(words))
    if word == "--" then
      request.config = request.config or take(words)
      request.args = table.move(list, words.at, #list, 1, {})
      break
    elseif word:find("^%-") then
      read_dashed(request, words, word)
    elseif word:find("^\xE2\x80[\x93\x94]") then
      refuse_word(request, word)
    elseif not request.config then
      request.config = word
    else
      local key, typed = split_assignment(word)
      typed = typed or spaced_value(words) or refuse_word(request, word)
      table.insert(request.overrides, override_of(words, key or word, typed))
    end
  end
  return request
end

return arguments
