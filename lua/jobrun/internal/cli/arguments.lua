-- Reads the command line. It knows nothing yet of the job's keys.
local lazy = require "jobrun.internal.base.lazy"
local limits = require "jobrun.internal.base.limits"
local settings = require "jobrun.internal.config.settings"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local help = lazy "jobrun.internal.cli.help"
local net = lazy "jobrun.internal.c.net"
local output = lazy "jobrun.internal.cli.output"
local spelling = lazy "jobrun.internal.base.spelling"

local arguments = {}

-- After the files and a sweep's values.
local FIRST_LAYER = limits.files + 2

---@class jobrun.Request
---@field command string
---@field config string
---@field root? jobrun.Node In place of the config's content.
---@field is_resumption? boolean
---@field sweep? jobrun.Sweep The one that it goes on with.
---@field has_new_args? boolean For a resume.
---@field afresh? boolean
---@field extends? string[] The files that the command line put under the config.
---@field dir? string In place of `launch.dir`.
---@field world_size? integer That of an elastic job, once its nodes have met.
---@field invocation? string Tells this command line from others in one job of a scheduler's.
---@field overrides jobrun.Override[] Launch flags among them, in the order given.
---@field sweeps jobrun.Override[]
---@field late_flags {name: string, typed: string?, setting: string?}[] jobrun's flags after CONFIG.
---@field args string[]
---@field parent? integer The process that started jobrun.
---@field hooks_file? string From `exec --hooks`.
---@field is_exec? boolean The next three are from torchrun's flags.
---@field adjust_output? jobrun.OutputAdjustment
---@field leaves_node_rank_open? boolean
---@field never_leads? boolean Although it is left open.
---@field master_port? integer For a job on one node.
---@field help? boolean
---@field version? boolean
---@field json? boolean
---@field raw? boolean
---@field explain? string

---@class jobrun.Flag
---@field takes? string
---@field setting? string
---@field gives_way? boolean
---@field only? string The one command that has it.

---@type table<string, jobrun.Flag>
local FLAGS = {
  help = {},
  version = {},
  sweep = { takes = "KEY=[VALUE,...]" },
  ["dry-run"] = { only = "submit" },
  afresh = { only = "resume" },
  json = { only = "show" },
  raw = { only = "show" },
  explain = { takes = "KEY", only = "show" },
}
for _, setting in ipairs(settings.launch) do
  FLAGS[setting.key:gsub("_", "-")] = { takes = setting.takes, setting = setting.key, gives_way = setting.gives_way }
end
arguments.flags = FLAGS
local SHORT_FLAGS = { n = "ranks-per-node", h = "help", q = "quiet" }
-- What a command takes in place of a config.
local OPERANDS = { exec = "program", resume = "run directory" }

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
    forces = #plus > 1,
    source = { name = "command line " .. text.quote(written), layer = FIRST_LAYER + words.first, is_word = true },
  }
end

---@param word string
---@return string? key
---@return string? value
local function split_assignment(word)
  local key, space, value = word:match("^([^=]*[^=%s])(%s*)=(.*)$")
  if value and space ~= "" then
    value = value:match("^%s*(.*)$")
  end
  return key, value
end

---@param request jobrun.Request
---@param words jobrun.Words
---@param name string
---@param typed? string
local function read_flag(request, words, name, typed)
  local flag, written = FLAGS[name], words.list[words.first]
  if flag.takes and not typed then
    typed = take(words)
  end
  if flag.takes and (not typed or typed:find("^%-%-")) then
    user_error.raise("%s needs a value: %s", text.excerpt(written), flag.takes)
  elseif typed and not flag.takes then
    user_error.raise("--%s takes no value", name)
  end
  if request.config and written:find("^%-%-") and name ~= "help" then
    table.insert(request.late_flags, { name = name, typed = typed, setting = flag.setting })
  end
  if name == "env" or name == "slurm" or name == "sweep" then
    local key, value = split_assignment(typed or "")
    if not key then
      local hint = ""
      if request.config and flag.setting then
        hint = ("; for the job's own key write %s=%s"):format(name, text.shell_word(typed or ""))
      end
      user_error.raise("--%s takes %s, found %s%s", name, flag.takes, text.quote(typed or ""), hint)
    end
    ---@cast key -nil
    if flag.setting then
      table.insert(request.overrides, override_of(words, ("launch.%s.%s"):format(name, key), value))
    else
      table.insert(request.sweeps, override_of(words, key, value))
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
  if value == "" then
    return take(words) or ""
  end
  return value
end

---@param request jobrun.Request
---@param word string
local function refuse_word(request, word)
  if word:find("^%-") and not request.config then
    local nearest = spelling.nearest(word:match("^%-*([^=]*)"), text.sorted_keys(FLAGS))
    local hint = nearest and ("; did you mean --%s?"):format(nearest) or "; the job's own keys go after its config"
    user_error.raise("unknown flag %s%s", text.quote(word), hint)
  end
  local hint = "; an override is key=value, and the job's arguments go after --"
  if word:find("^\xE2\x80[\x93\x94]") then
    hint = "; that dash is not a hyphen, so type - or --"
  elseif text.has_curly_quotes(word) then
    hint = "; " .. text.CURLY_QUOTES
  elseif word == "-m" then
    hint = "; for several runs, write --sweep 'KEY=[1,2]'"
  end
  user_error.raise("unexpected argument %s%s", text.quote(word), hint)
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
  local may_be_jobs = FLAGS[name] and FLAGS[name].gives_way and request.config
  if FLAGS[name] and (FLAGS[name].only or request.command) == request.command and not may_be_jobs then
    return read_flag(request, words, name, typed)
  elseif FLAGS[name] and not request.config then
    user_error.raise("--%s is a flag of `jobrun %s`", name, FLAGS[name].only)
  elseif not (key and request.config) then
    return refuse_word(request, word)
  end
  typed = typed or spaced_value(words)
  if not typed and value_follows(words) then
    typed = take(words)
  end
  local override = override_of(words, key, typed)
  if may_be_jobs then
    override.otherwise = "launch." .. FLAGS[name].setting
  end
  table.insert(request.overrides, override)
end

---@param words string[]
---@return string? invocation Only where a scheduler may repeat the command.
function arguments.invocation(words)
  local in_slurm = os.getenv("SLURM_JOB_ID")
  if in_slurm or os.getenv("KUBERNETES_SERVICE_HOST") then
    -- An indexed Job's pods may be jobs of their own. Where they are one, only the first looks for its run.
    local key = in_slurm and "" or ("%s %s"):format(os.getenv("JOBRUN_JOB_ID"), os.getenv("JOB_COMPLETION_INDEX"))
    return ("%016x"):format((">i8"):unpack(net.sign(key, table.concat(words, "\0"))))
  end
  return nil
end

---@param command string
---@param list string[] The words after it.
---@return jobrun.Request
function arguments.parse(command, list)
  local request = { command = command, overrides = {}, sweeps = {}, late_flags = {}, args = {} }
  request.invocation = arguments.invocation(list)
  local words = { list = list, at = 1, first = 1 }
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
      typed = typed or spaced_value(words)
      local removed = (key or word):match("^~([^/].*)$")
      if not (typed or removed) then
        refuse_word(request, word)
      end
      local override = override_of(words, removed or key or word, typed)
      override.removes = removed ~= nil
      table.insert(request.overrides, override)
    end
  end
  return request
end

---Deals with a request that asks for help, or that can't be carried out as it stands.
---@param request jobrun.Request
---@return integer? status
function arguments.answer_help(request)
  local command = request.command
  if request.help then
    return output(function()
      if request.config and command ~= "resume" then
        return help.of_job(request)
      end
      return help.of_command(command)
    end)
  elseif not request.config then
    local what = OPERANDS[command] or "config"
    user_error.raise("no %s given\n%s", what, help.of_command(command):match("^(.-)\n\n"))
  elseif request.version then
    user_error.raise("--version takes no config; to set a key of that name, write version=VALUE")
  end
end

---For a command that takes only switches and a few other words.
---@param command string
---@param list string[]
---@param switches table<string, boolean>
---@param most integer
---@return table<string, boolean> given
---@return string[] operands
function arguments.simple(command, list, switches, most)
  local given, operands = {}, {}
  for _, word in ipairs(list) do
    if switches[word:match("^%-%-(.*)$")] then
      given[word:sub(3)] = true
    elseif word:find("^%-") or #operands == most then
      user_error.raise("unexpected argument %s\n%s", text.quote(word), help.of_command(command):match("^(.-)\n\n"))
    else
      operands[#operands + 1] = word
    end
  end
  return given, operands
end

return arguments
