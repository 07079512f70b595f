-- Plans a run that goes on in an earlier run's directory. The values are the stored ones; the hooks,
-- which no file can store, come from the config again.
local description = require "jobrun.internal.config.description"
local fs = require "jobrun.internal.base.fs"
local glob = require "jobrun.internal.base.glob"
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local load_code = require "jobrun.internal.config.load_code"
local modules = require "jobrun.internal.config.modules"
local plan = require "jobrun.internal.plan"
local record = require "jobrun.internal.plan.record"
local rework = require "jobrun.internal.plan.rework"
local ssh_node = require "jobrun.internal.platform.ssh_node"
local status_file = require "jobrun.internal.rundir.status_file"
local stored_description = require "jobrun.internal.rundir.stored_description"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"
local yaml_reader = require "jobrun.internal.data.yaml_reader"

local stored_groups = lazy "jobrun.internal.config.groups.stored"

local resumption = {}

---@param format string
---@param ... any
local function warn(format, ...)
  io.stderr:write("jobrun: warning: " .. format:format(...) .. "\n")
end

---@param status jobrun.Origin
---@param choices jobrun.Override[]
---@return jobrun.Node? files The config and its bases as they are today, if it is still there.
---@return jobrun.Composition? composition
local function read_files(status, choices)
  if status.hooks_file and fs.exists(status.hooks_file) == "file" then
    local hooks = load_code.hooks_file(status.hooks_file)
    local root = tree.map(hooks)
    tree.put(root, "hooks", hooks)
    return root
  elseif not status.config or fs.exists(status.config) ~= "file" then
    return nil
  end
  local extends
  if status.extends then
    extends = tree.list { source = { name = "the run's `extends`", layer = 0, is_word = true } }
    for index, path in ipairs(status.extends) do
      extends.items[index] = tree.literal(path, extends)
    end
  end
  return description.read_files_again(status.config, extends, choices)
end
resumption.read_files = read_files

---@param request jobrun.Request It loses the overrides that repeat the run's choices.
---@param status jobrun.Status
---@param stored jobrun.Node
---@param templates? jobrun.Node
---@return jobrun.Node? files
local function read_files_as_chosen(request, status, stored, templates)
  local groups = templates and templates.fields and templates.fields.groups
  local choices = groups and stored_groups.overrides(groups) or {}
  local dialect = keypath.get(stored, "launch.dialect")
  if dialect and dialect.value == "hydra" then
    table.insert(choices, { key = "launch.dialect", typed = "hydra", source = dialect.source })
    -- What waits for a rank is still a template there.
    stored.source.dialect = "hydra"
  end
  local files, composition = read_files(status, choices)
  if groups then
    stored_groups.check_hooks(groups, composition)
    request.overrides = stored_groups.without_choices(request.overrides, groups, composition)
  end
  local strangers = composition and stored_groups.strangers(groups, composition)
  if strangers and strangers[1] then
    warn("the run was made without %s, and now gets its hooks but none of its values", text.series(strangers))
  end
  return files
end

---`exec` has written its interpreter into the command.
---@param overrides jobrun.Override[]
---@param command? jobrun.Node
---@return jobrun.Override[] overrides With one for the command, if they name another interpreter.
local function with_interpreter(overrides, command)
  local words, all = command and command.items or {}, table.move(overrides, 1, #overrides, 1, {})
  local program = words[3] and words[2].value == "-u" and tostring(words[3].value)
  for _, override in ipairs(overrides) do
    if
      (override.otherwise or override.key) == "launch.python"
      and override.typed
      and program
      and (program == "-m" or program:find("%.py$"))
    then
      local python = tree.literal(fs.expand_home(override.typed), override --[[@as any]])
      table.insert(all, 1, { key = "command.1", value = python, source = override.source })
    end
  end
  return all
end

---@param status {hooks: string[]?, config: string?, hooks_file: string?}
---@param stored jobrun.Node
---@param files? jobrun.Node
---@return jobrun.Node
local function with_code(status, stored, files)
  local root, hooks = tree.copy(stored), files and files.fields.hooks
  for _, name in ipairs(status.hooks or {}) do
    if not root.fields.hooks and name ~= "configure" and not (hooks and hooks.fields and hooks.fields[name]) then
      user_error.raise(
        "the run's hook `%s` came from %s, which %s; put it back",
        name,
        status.config or status.hooks_file,
        files and "no longer has it" or "is gone"
      )
    end
  end
  if hooks and hooks.keys then
    tree.put(root, "hooks", hooks)
  end
  if files and files.fields.options then
    tree.put(root, "options", files.fields.options)
  end
  return root
end

---@param origin jobrun.Origin
---@return jobrun.Status status How often it has run is not known.
local function status_from(origin)
  local status = origin --[[@as jobrun.Status]]
  status.state, status.attempts = "died", 1
  return status
end

---@param dir string
---@return jobrun.Status? status From config.yaml if need be.
---@return "missing"|"damaged"|nil fault Of status.json.
local function find_status(dir)
  local status, fault = status_file.read(dir)
  if status then
    return status
  end
  local _, origin = stored_description.origin(dir)
  return origin and status_from(origin), fault
end
resumption.find_status = find_status

---@param job jobrun.Description
---@param dir string
---@param templates? jobrun.Node
---@param files? jobrun.Node
---@param status jobrun.Status
---@return jobrun.Record
local function record_for(job, dir, templates, files, status)
  local stored = templates and record.from_node(templates)
  if stored then
    return stored
  elseif templates then
    warn("%s/config.templates.yaml is damaged; the templates are taken from the config", dir)
  elseif select(2, stored_description.origin(dir)) then
    -- Whoever wrote the origin would have written a record too.
    return { templates = {}, inputs = {} }
  end
  return record.guess(files, job:declarations {}, status)
end

---@param request jobrun.Request It is changed to describe the earlier run.
---@param dir string
---@param status jobrun.Status
---@param stored? jobrun.Node With the next, in place of what the directory holds.
---@param templates? jobrun.Node
---@return jobrun.Run
local function plan_from(request, dir, status, stored, templates)
  for _, override in ipairs(request.overrides) do
    if keypath.split(override.key)[1] == "sweep" then
      table.insert(request.sweeps, override)
    end
  end
  if #request.sweeps > 0 then
    user_error.raise("a run that goes on can't become a sweep")
  elseif status.cwd ~= fs.absolute(".") then
    warn("the run began in %s, and its relative paths now start from here", text.excerpt(tostring(status.cwd), 1000))
  end
  if request.afresh and status.slurm_job == os.getenv("SLURM_JOB_ID") and os.getenv("SLURM_RESTART_COUNT") then
    -- Slurm repeats the command, which has had its fresh start.
    request.afresh = tonumber(os.getenv("SLURM_RESTART_COUNT")) == 0
  end
  modules.search_in(status.config and fs.split(status.config) or ".")
  modules.search_in(".")
  if not stored then
    stored, templates = stored_description.read(dir)
  end
  local files = read_files_as_chosen(request, status, stored, templates)
  if not status.config then
    request.overrides = with_interpreter(request.overrides, stored.fields.command)
  end
  request.root, request.is_resumption, request.has_new_args = with_code(status, stored, files), true, #request.args > 0
  request.command = request.command == "submit" and "submit" or "run"
  request.config, request.invocation = status.config, status.invocation
  request.args = request.has_new_args and request.args or status.args or {}
  request.dir, request.extends = fs.absolute(dir), status.extends
  request.hooks_file = status.hooks_file
  local job = description.read(request)
  local reworking = rework.restore(job, stored, record_for(job, dir, templates, files, status))
  local run = plan.runs(job)[1]
  rework.conclude(reworking, run, status.config ~= nil and not files)
  run.earlier = status
  return run
end
resumption.plan_from = plan_from

---@param request jobrun.Request It is changed to describe the earlier run.
---@param dir string
---@return jobrun.Run
function resumption.plan(request, dir)
  local status, fault = find_status(dir)
  if not status and fault == "damaged" and stored_description.origin(dir) then
    local message = "%s/status.json is damaged; to go on, repeat the command that started the run, with --dir %s"
    user_error.raise(message, dir, text.shell_word(dir))
  elseif not status then
    local hint = #glob.all(dir .. "/*/status.json") > 0 and "; give one of the runs inside it" or fs.spelling_hint(dir)
    for _, override in ipairs(request.overrides) do
      if override.key == "launch.node_rank" and hint == "" then
        hint = "; on a node that is new to the run, give the command that started it"
      end
    end
    if ssh_node.place and ssh_node.place.index > 0 and not fs.kind(dir) then
      hint = "; this host is new to the run, so copy that folder to it from node 0"
    end
    user_error.raise("%s is no run directory: it has no readable status.json%s", dir, hint)
  elseif fault == "damaged" then
    warn("%s/status.json is damaged; the run goes on from its config.yaml", dir)
  end
  return plan_from(request, dir, assert(status))
end

---A run's first command has been repeated, and its status.json is damaged.
---@param request jobrun.Request It is changed to describe the earlier run.
---@param dir string
---@return jobrun.Run
function resumption.recover(request, dir)
  warn("%s holds a run whose status.json is damaged; it goes on, with its stored description", dir)
  local status = status_from {
    config = request.config and fs.absolute(request.config),
    extends = request.extends,
    hooks_file = request.hooks_file,
    cwd = fs.absolute("."),
    args = request.args,
    invocation = request.invocation,
  }
  local overrides = {}
  for _, override in ipairs(request.overrides) do
    if override.key ~= "extends" and not override.removes then
      table.insert(overrides, override)
    end
  end
  request.overrides = overrides
  return plan_from(request, dir, status)
end

---@param run jobrun.Run
---@param dir string Its own, or its sweep's.
---@return string command For the user.
function resumption.command_for(run, dir)
  local command = "jobrun resume "
  if run.identity.launcher == "slurm" and (run.earlier and run.earlier.queued or fs.kind(dir .. "/job.sbatch")) then
    command = "jobrun submit "
  elseif run.identity.launcher == "slurm" and run.identity.size > 1 then
    command = "srun jobrun resume "
  end
  command = command .. text.shell_word(dir)
  -- The machine where it is typed may not have the run directory.
  for _, key in ipairs(ssh_node.place and { "hosts", "hostfile", "ssh" } or {}) do
    local value, words = run.launch[key], {}
    for index, word in ipairs(type(value) == "table" and value or {}) do
      words[index] = text.shell_word(word)
    end
    command = command
      .. (
        value and (" launch.%s=%s"):format(key, text.shell_word(words[1] and table.concat(words, " ") or value)) or ""
      )
  end
  return command
end

-- The supervisors have met, and the code is loaded.
local FIXED_KEYS =
  "hooks network command sweep options launch.dir launch.attach launch.nodes launch.node_rank launch.hosts launch.hostfile launch.ssh launch.rendezvous launch.interface launch.heartbeat_timeout"

---Plans a run anew between two attempts, with changes that count as overrides on a resume do. No file of the job's is
---read again.
---@param run jobrun.Run
---@param dir string Where it is stored.
---@param changes jobrun.OptChange[]
---@param world_size? integer An elastic job's next.
---@return jobrun.Run
function resumption.revise(run, dir, changes, world_size)
  local request, source = {}, { name = "job.opt", layer = math.maxinteger, is_data = true }
  for key, value in pairs(run.description.request) do
    request[key] = value
  end
  request.overrides, request.sweeps, request.late_flags, request.afresh = {}, {}, {}, false
  request.world_size = world_size or request.world_size
  local fixed = run.identity.size > 1 and FIXED_KEYS .. " launch.ranks_per_node" or FIXED_KEYS
  for index, change in ipairs(changes) do
    for key in fixed:gmatch("%S+") do
      if keypath.overlaps(change.key, key) then
        user_error.raise("%s can't change while the job runs", key)
      end
    end
    local value = yaml_reader.read(change.yaml, source, function() end)
    request.overrides[index] = { key = change.key, value = value, source = source, adds = true }
  end
  local stored = stored_description.read(dir)
  request.root = with_code({}, stored, run.variant.root)
  request.is_resumption, request.dir = true, dir
  local job = description.read(request)
  local reworking = rework.restore(job, stored, run.record)
  local revised = plan.runs(job)[1]
  rework.conclude(reworking, revised, false)
  revised.number, revised.combination, revised.hooks = run.number, run.combination, run.hooks
  return plan.freeze({ revised })[1]
end

return resumption
