-- jobrun's own keys, declared once: checks, flags, --help, the schema and the annotations all come from here.
local lazy = require "jobrun.internal.base.lazy"
local null = require("jobrun.internal.data.scalar").null
local option_types = require "jobrun.internal.config.option_types"
local supervisor = require "jobrun.internal.c.supervisor"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"

local host_list = lazy "jobrun.internal.config.host_list"
local net_address = lazy "jobrun.internal.platform.address"

local settings = {}

local checks, mismatch = option_types.checks, option_types.mismatch

---@type jobrun.Check
local function check_ranks(node, option)
  if node.value == "auto" or node.value == "gpu" or node.value == "cpu" then
    return node
  end
  local count = checks.integer(node, option)
  if count then
    return count
  end
  if tonumber(node.value) then
    node = tree.literal(tonumber(node.value), node)
  end
  return mismatch(("a number from 1 to %d, auto, gpu or cpu"):format(option.max), node)
end

---A word for the operating system.
---@type jobrun.Check
local function check_word(node, option)
  if tree.is_template(node) then
    return node
  end
  local word, problem = checks.string(node, option)
  if word and word.value:find("\0", 1, true) then
    return mismatch("text without a zero byte", node)
  end
  return word, problem
end

---@type jobrun.Check
local function check_name(node, option)
  if node.value == "" then
    return mismatch("a name", node)
  end
  return check_word(node, option)
end

---@type jobrun.Check
local function check_command(node, option)
  local words = {}
  for index, item in ipairs(node.items or {}) do
    for _, part in ipairs(item.items or { item }) do
      local word, problem = check_word(part, option)
      if not word then
        return nil, ("word %d: %s"):format(index, problem)
      end
      words[#words + 1] = word
    end
  end
  if #words == 0 then
    return mismatch(
      "a list of words, such as [python, train.py]",
      node,
      type(node.value) == "string" and "; no shell splits it"
    )
  end
  return tree.list(node, words)
end

---@type jobrun.Check
local function check_environment(node, option)
  if not node.keys then
    return mismatch("a map of variables", node)
  end
  local variables = tree.map(node)
  for _, name in ipairs(node.keys) do
    ---@type jobrun.Node?, string?
    local value, problem = node.fields[name], nil
    if not tree.is_absent(value) then
      value, problem = check_word(node.fields[name], option)
    end
    if not value or not name:find("^[^=%z]+$") then
      return nil, ("%s: %s"):format(text.quote(name), problem or "that is no name for a variable")
    end
    tree.put(variables, name, value)
  end
  return variables
end

---@param name string An sbatch flag's.
---@param value? jobrun.Node
---@return string?
local function sbatch_flag_problem(name, value)
  if not name:find("^%a[%w_-]*$") then
    return "that is no flag's name"
  elseif value and type(value.value) == "string" and value.value:find("%c") then
    return "a flag's value is one line"
  elseif name == "nodes" or name == "ntasks" or name == "array" then
    return "jobrun sets this, from launch.nodes and the sweep"
  end
  return nil
end

---Flags of sbatch, and under `setup` lines of shell.
---@type jobrun.Check
local function check_slurm(node, option)
  if not node.keys then
    return mismatch("a map of sbatch's flags", node)
  end
  local flags = tree.map(node)
  for _, name in ipairs(node.keys) do
    ---@type jobrun.Node?, string?
    local value, problem = node.fields[name], nil
    if name == "setup" then
      local lines = node.fields[name].items and value or tree.list(node, { value })
      value, problem = check_command(lines, option)
    elseif not tree.is_absent(value) and type(node.fields[name].value) ~= "boolean" then
      value, problem = check_word(node.fields[name], option)
    end
    problem = problem or sbatch_flag_problem(name, value)
    if problem or not value then
      return nil, ("%s: %s"):format(text.quote(name), problem)
    end
    tree.put(flags, name, value)
  end
  return flags
end

---@type jobrun.Check
local function check_rendezvous(node, option)
  local address = tostring(node.value)
  local host, port = net_address.split(address:match("^tcp://(.*)$") or "")
  if host and (port or 0) > 0 or address:find("^file:///.") or address == "env://" then
    return check_word(node, option)
  end
  return mismatch("tcp://HOST:PORT, file:///PATH or env://", node)
end

---@type jobrun.Check
local function check_timeout(node, option)
  if node.value == false or node.value == "off" then
    return tree.literal(null, node)
  end
  return checks.number(node, option)
end

---@type jobrun.Check
local function check_signal(node, option)
  if type(node.value) == "string" then
    node = tree.literal(node.value:upper():gsub("^SIG", ""), node)
  end
  return checks.choice(node, option)
end

---A list of Python's modules, or their names between commas.
---@type jobrun.Check
local function check_modules(node)
  local modules = {}
  for _, item in ipairs(node.items or { node }) do
    for name in (tostring(item.value) .. ","):gmatch("%s*(.-)%s*,") do
      if type(item.value) ~= "string" or not name:find("^[%w_\128-\255][%w_.\128-\255]*$") then
        return mismatch("names of Python modules, such as torch,transformers", item)
      end
      table.insert(modules, tree.literal(name, item))
    end
  end
  return tree.list(node, modules)
end

---@type jobrun.Check
local function check_parallel(node, option)
  if node.value == "auto" then
    return node
  end
  local count = checks.integer(node, option)
  if count then
    return count
  end
  return mismatch("a number of runs, from 1, or auto", node)
end

---@type jobrun.Check
local function check_nodes(node, option)
  local count = checks.integer(node, option)
  local least, most = tostring(node.text or node.value):match("^%s*(%d+):(%d+)%s*$")
  if count and not least then
    return count
  elseif not least then
    return mismatch(("an integer from 1 to %d, or MIN:MAX"):format(option.max), node)
  end
  least, most = tonumber(least), tonumber(most)
  if least < 1 or least > most or most > option.max then
    return mismatch(("MIN:MAX, from 1 to %d, with the smaller first"):format(option.max), node)
  end
  return tree.literal(most == 1 and 1 or least .. ":" .. most, node)
end

---A list of hosts, or their names between commas.
---@type jobrun.Check
local function check_hosts(node)
  local names = {}
  for index, item in ipairs(node.items or { node }) do
    if item.value == nil or tree.is_absent(item) then
      return mismatch("hosts, such as a,b:4", item)
    end
    names[index] = tree.word(item)
  end
  local written = table.concat(names, ",")
  local _, problem = host_list.parse(written)
  return not problem and tree.literal(written, node) or nil, problem
end

---A list of words, or a line of them.
---@type jobrun.Check
local function check_ssh(node, option)
  if type(node.value) ~= "string" then
    return check_command(node, option)
  end
  local words = text.split_words(node.value)
  if not (words and words[1]) then
    return mismatch("a command such as 'ssh -F my.config', with its quotes closed", node)
  end
  local items = {}
  for index, word in ipairs(words) do
    items[index] = tree.literal(word, node)
  end
  return check_command(tree.list(node, items), option)
end

local BUILT_IN = { source = { name = "default", layer = 0 } }

---@class jobrun.Setting: jobrun.Option
---@field key? string Under `launch`.
---@field takes? string What its flag takes, for --help.
---@field gives_way? boolean It came after the first release. So after CONFIG, its flag means the job's own key of that
---name, if there is one; and in `exec`, a beginning that fits an older flag too means that one. It has no `default`,
---which would change the descriptions of released runs.
---@field words? any[] Values that its check takes besides those of its type.
---@field pattern? string A regular expression for texts that it takes besides.
---@field shown_as? string Its type for editors, where overrides must reach its check as text.

---@param fields table
---@return jobrun.Setting
local function declare(fields)
  fields.name = fields.name or ("launch." .. fields.key)
  fields.is_own, fields.optional = true, fields.default == nil
  if fields.default ~= nil then
    fields.default = tree.literal(fields.default, BUILT_IN)
  end
  for index, choice in ipairs(fields.choices or {}) do
    fields.choices[index] = tree.literal(choice, BUILT_IN)
    fields.takes = index == 1 and choice or fields.takes .. "|" .. choice
  end
  return fields
end

local LONGEST_WAIT = 1e9

-- stylua: ignore
---@type jobrun.Setting[]
settings.launch = {
  declare { key = "ranks_per_node", type = "string", check = check_ranks, min = 1, max = supervisor.max_ranks,
    shown_as = "integer", words = { "auto", "gpu", "cpu" },
    default = "auto", takes = "N|auto|gpu|cpu", help = "ranks to start: one per GPU, or per core" },
  declare { key = "dir", type = "string", check = check_name, takes = "PATH",
    help = "the run directory (default: a new one under runs/NAME/)" },
  declare { key = "env", type = "map", check = check_environment, takes = "NAME=VALUE",
    help = "a variable for the ranks; may be repeated" },
  declare { key = "python", type = "string", check = check_name, takes = "PROGRAM", gives_way = true,
    help = "the ranks' Python (default: $PYTHON_EXEC, or python3)" },
  declare { key = "preload", type = "list", check = check_modules, takes = "MODULE,...", gives_way = true,
    help = "what one Python imports for the node; ranks start as forks of it" },
  declare { key = "inspect", type = "boolean", takes = "true|false", gives_way = true,
    help = "look into Python ranks for their stacks and collectives (default: true)" },
  declare { key = "parallel", type = "string", check = check_parallel, min = 1, shown_as = "integer", words = { "auto" },
    takes = "N|auto", gives_way = true, help = "how many of a sweep's runs go at once (default: 1)" },
  declare { key = "dialect", type = "choice", choices = { "jobrun", "hydra" }, gives_way = true,
    help = "hydra: read the config, and the files below it, as Hydra does (default: jobrun)" },
  declare { key = "fallback_seed", type = "integer", takes = "N", gives_way = true,
    help = "the master seed where the Hydra dialect leaves `seed` null (default: drawn, and recorded)" },
  declare { key = "print", type = "choice", choices = { "main", "all" }, default = "main",
    help = "whose stdout reaches the terminal" },
  declare { key = "stdin", type = "integer", min = 0, default = 0, takes = "RANK",
    help = "the rank that reads the terminal" },
  declare { key = "device", type = "choice", choices = { "auto", "cuda", "cpu" }, default = "auto",
    help = "where the ranks compute" },
  declare { key = "backend", type = "choice", choices = { "auto", "nccl", "mpi", "builtin", "gloo" },
    default = "auto", help = "what carries the collectives" },
  declare { key = "bind", type = "choice", choices = { "none", "cores", "exclusive", "core-complex", "node", "socket" },
    default = "none", help = "keep each rank near its GPU; cores: on a share of its own" },
  declare { key = "collective_timeout", type = "number", min = 0.001, max = LONGEST_WAIT, default = 600,
    takes = "SECONDS", help = "how long a collective may wait" },
  declare { key = "stall_timeout", type = "number", check = check_timeout, min = 0, max = LONGEST_WAIT, words = { false, "off" },
    takes = "SECONDS", help = "how long all ranks may be silent (default: for ever)" },
  declare { key = "hang_timeout", type = "number", check = check_timeout, min = 0, max = LONGEST_WAIT, words = { false, "off" },
    takes = "SECONDS", gives_way = true, help = "how long a collective of PyTorch's may wait (default: for ever)" },
  declare { key = "progress_timeout", type = "number", check = check_timeout, min = 0, max = LONGEST_WAIT, words = { false, "off" },
    takes = "SECONDS", gives_way = true, help = "how long the job may log no metrics (default: for ever)" },
  declare { key = "grace", type = "number", min = 0, max = LONGEST_WAIT, default = 30, takes = "SECONDS",
    help = "from a stop request to SIGKILL" },
  declare { key = "max_restarts", type = "integer", min = 0, default = 0, takes = "N",
    help = "how often the ranks start again after a failure" },
  declare { key = "stop_signal", type = "choice", check = check_signal, choices = { "USR1", "USR2", "TERM", "INT" },
    default = "USR1", help = "asks Lua ranks to stop, as TERM and INT do" },
  declare { key = "id", type = "string", check = check_name, takes = "TEXT",
    help = "names the job (default: the config's stem)" },
  declare { key = "nodes", type = "integer", check = check_nodes, min = 1, max = supervisor.max_world_size - 1,
    pattern = "^[0-9]+:[0-9]+$", default = 1, takes = "N|MIN:MAX", help = "machines; a range makes the job elastic" },
  declare { key = "hosts", type = "string", check = check_hosts, shown_as = "list", pattern = ".", takes = "HOST[:N],...",
    gives_way = true, help = "machines to start nodes on, through ssh, each with its number of ranks" },
  declare { key = "hostfile", type = "string", check = check_name, takes = "FILE", gives_way = true,
    help = "the same, as lines of `HOST slots=N` or `HOST:N`" },
  declare { key = "ssh", type = "string", check = check_ssh, shown_as = "list", pattern = ".", takes = "WORDS",
    gives_way = true, help = "the command that reaches a host (default: ssh)" },
  declare { key = "last_call", type = "number", min = 0, max = LONGEST_WAIT, takes = "SECONDS", gives_way = true,
    help = "how long an elastic job waits for more nodes than MIN (default: 5)" },
  declare { key = "node_rank", type = "integer", min = 0, default = 0, takes = "N",
    help = "this machine's number" },
  declare { key = "rendezvous", type = "string", check = check_rendezvous, takes = "URL",
    help = "where several nodes meet" },
  declare { key = "join_timeout", type = "number", min = 0.001, max = LONGEST_WAIT, default = 600,
    takes = "SECONDS", help = "how long several nodes wait for each other" },
  declare { key = "heartbeat_timeout", type = "number", min = 0.05, max = LONGEST_WAIT, default = 15,
    takes = "SECONDS", help = "how long a node may be unheard before it counts as lost" },
  declare { key = "interface", type = "string", check = check_name, takes = "NAME",
    help = "the network interface (default: the one that reaches node 0)" },
  declare { key = "slurm", type = "map", check = check_slurm, takes = "FLAG=VALUE",
    help = "a flag of sbatch, for `jobrun submit`; may be repeated" },
  declare { key = "quiet", type = "boolean", default = false, help = "leave out jobrun's start and closing lines" },
  declare { key = "attach", type = "choice", choices = { "auto", "never" }, default = "auto",
    help = "never: start ranks even under another launcher" },
}

-- stylua: ignore
---@type jobrun.Setting[]
settings.top_level = {
  declare { name = "name", type = "string", check = check_name, help = "the run's name (default: the config's stem)" },
  declare { name = "seed", type = "integer", help = "the master seed (default: drawn, and recorded)" },
  declare { name = "network", type = "string", check = check_name, help = "runs the module networks.NAME" },
  declare { name = "command", type = "list", check = check_command, help = "a program and its arguments, for each rank" },
}

-- stylua: ignore
---The top-level keys that hold no single value, with their types for editors.
settings.structure = {
  { name = "extends", json = { "string", "array", "null" }, lua = "string|(string|table<string, any>)[]", help = "files and groups to merge under this one" },
  { name = "hooks", json = { "string", "null" }, lua = "jobrun.Hooks|string", help = "functions, or a module that returns them" },
  { name = "options", json = { "object", "null" }, lua = "table<string, table>", help = "declared options, by key" },
  { name = "sweep", json = { "object", "string", "null" }, lua = "table<string, any>", help = "lists by key: one run for each combination" },
  { name = "launch", json = { "object", "string", "null" }, lua = "jobrun.Launch", help = "the runner's settings" },
}

---The top-level keys that mean something to jobrun.
---@type table<string, boolean>
settings.own_keys = {}
for _, keys in ipairs { settings.top_level, settings.structure } do
  for _, key in ipairs(keys) do
    settings.own_keys[key.name] = true
  end
end

---@param stem string The config's.
---@param seed integer For a job that gives none.
---@param dialect? string
---@return jobrun.Option[]
function settings.all(stem, seed, dialect)
  local all, defaults = {}, { name = stem, seed = seed, ["launch.id"] = stem }
  for _, list in ipairs { settings.top_level, settings.launch } do
    for _, setting in ipairs(list) do
      local default = defaults[setting.name]
      if default then
        all[#all + 1] = declare { name = setting.name, type = setting.type, check = setting.check, default = default }
        -- Hydra's programs take null for "don't seed".
        all[#all].optional = dialect ~= nil and setting.name == "seed"
      else
        all[#all + 1] = setting
      end
    end
  end
  return all
end

return settings
