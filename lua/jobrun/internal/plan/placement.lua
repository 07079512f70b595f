-- Works out from a job's settings how many ranks it has, and where its run directory goes.
local fs = require "jobrun.internal.base.fs"
local identity = require "jobrun.internal.plan.identity"
local lazy = require "jobrun.internal.base.lazy"
local plain = require "jobrun.internal.data.plain"
local settings = require "jobrun.internal.config.settings"
local ssh_node = require "jobrun.internal.platform.ssh_node"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"

local cpus = lazy "jobrun.internal.platform.cpus"
local gpu_count = lazy "jobrun.internal.platform.gpu_count"
local interpreter = lazy "jobrun.internal.plan.interpreter"
local mpi = lazy "jobrun.internal.platform.mpi"
local net = lazy "jobrun.internal.c.net"
local spelling = lazy "jobrun.internal.base.spelling"
local topology = lazy "jobrun.internal.platform.topology"

local placement = {}

local LONGEST_FOLDER_NAME = 200

---@param node jobrun.Node
---@return boolean
local function is_typed(node)
  return node.source.name:find("^command line") ~= nil
end

---@param resolver jobrun.Resolver
---@param parent? integer
---@return integer? size An elastic job's greatest.
---@return string? problem
function placement.world_size(resolver, parent)
  local launch, typed, problem = {}, {}, nil
  for _, key in ipairs { "nodes", "node_rank", "ranks_per_node", "attach", "device", "backend" } do
    local node = resolver:get("launch." .. key)
    if not (node and node.value) then
      return nil
    end
    launch[key], typed[key] = node.value, is_typed(node)
  end
  local own = identity.find(launch, typed, parent, function(_, message, is_warning)
    if not is_warning then
      problem = problem or message
    end
  end)
  if own.world_size then
    return own.world_size
  elseif own.size > 1 and not own.is_one_rank and type(launch.ranks_per_node) == "string" then
    return nil, "${run:world_size} isn't known before the nodes meet; set launch.ranks_per_node to a number"
  elseif problem then
    return nil, problem
  end
  return own.size * own.ranks
end

---One component of a path, whatever the name has in it.
---@param name string
---@return string
local function folder_name(name)
  if #name > LONGEST_FOLDER_NAME then
    name = name:sub(1, LONGEST_FOLDER_NAME):gsub("[\xC0-\xFF][\x80-\xBF]*$", "")
  end
  return (name:gsub("[%c/]", "_"):gsub("^%.%.?$", "_"))
end

---@class jobrun.Naming
---@field stamp string Names a new folder.
---@field shared_name? string In place of `name`, where that differs among a sweep's runs.
---@field number? integer
---@field label? string A run's folder within a sweep's.

---@param resolver jobrun.Resolver
---@param naming jobrun.Naming
---@return string? dir Absolute.
function placement.run_dir(resolver, naming)
  local given = resolver:get("launch.dir")
  if not given then
    return nil
  end
  local dir
  if tree.is_absent(given) then
    local name = naming.shared_name or (resolver:get("name") or {}).value
    if not name then
      return nil
    end
    dir = ("runs/%s/%s"):format(folder_name(name), naming.stamp)
  else
    dir = fs.expand_home(given.value)
  end
  return fs.absolute(naming.label and fs.join(dir, naming.label) or dir)
end

---@param launch? jobrun.Node With its own template expanded, if it is one.
---@param problems jobrun.Problems
function placement.check_keys(launch, problems)
  local known, is_known = {}, {}
  for index, setting in ipairs(settings.launch) do
    known[index], is_known[setting.key] = setting.key, true
  end
  for _, key in ipairs(launch and launch.keys or {}) do
    if launch and not is_known[key] then
      local hint = spelling.hint(key, known)
      problems:add_at(
        launch.fields[key],
        "launch." .. key,
        "no such setting" .. (hint ~= "" and hint or "; `jobrun --help` lists them")
      )
    end
  end
end

---@param name string
---@return boolean
local function has_interface(name)
  for _, interface in ipairs(net.interfaces()) do
    if interface.name == name then
      return true
    end
  end
  return false
end

---@param run jobrun.Run
---@param report jobrun.SettingProblem
local function check_network(run, report)
  local launch, nodes = run.launch, tonumber(os.getenv("SLURM_NNODES") or os.getenv("SLURM_JOB_NUM_NODES")) or 1
  local gloo = not run.traits.has_collectives and os.getenv("GLOO_SOCKET_IFNAME")
  for name in (launch.interface or gloo or ""):gmatch("[^,]+") do
    if not has_interface(name) then
      report(
        "interface",
        ("this machine has no interface %s with an address%s"):format(
          text.quote(name),
          launch.interface and "" or " (from GLOO_SOCKET_IFNAME)"
        )
      )
    end
  end
  if nodes > 1 and launch.nodes == 1 and launch.attach ~= "never" and not run.identity.attachment then
    report(
      "nodes",
      ("Slurm gave the job %d nodes, and it runs on this one only; start jobrun with srun"):format(nodes),
      true
    )
  end
end

---@param run jobrun.Run
---@param report jobrun.SettingProblem
local function check_hosts_were_used(run, report)
  local key, own = run.launch.hosts and "hosts" or run.launch.hostfile and "hostfile", run.identity
  if not key or ssh_node.place then
    return
  elseif not own.variables then
    report(key, "hosts are reached before a sweep or `configure` sets anything; write them in the config")
  elseif own.index == 0 then
    report(key, ("the launcher has chosen the hosts (%s), so these are not used"):format(own.variables), true)
  end
end

---@param own jobrun.NodeIdentity
---@param problems jobrun.Problems
local function check_cores(own, problems)
  local is_slurms = own.launcher == "slurm" or not own.attachment and os.getenv("SLURM_JOB_ID")
  if (is_slurms or own.attachment) and own.ranks > system.cores() and cpus.are_restricted() then
    local advice = is_slurms and "ask Slurm for --cpus-per-task=" .. own.ranks
      or "tell it not to bind, as with --bind-to none"
    local message = "%d ranks share the %s that the launcher has given; %s"
    problems.warn("cores", message:format(own.ranks, text.count(system.cores(), "core"), advice))
  end
end

---@param run jobrun.Run
---@param problems jobrun.Problems
---@param report jobrun.SettingProblem
local function check_python(run, problems, report)
  local problem = interpreter.check(run.python, run.launch)
  if problem then
    report("python", problem)
  end
  if run.network and run.network.python_file and not run.hooks.run then
    problem = interpreter.check_network(run.network)
    if problem then
      problems:add_at(run.tree.fields.network, "network", problem)
    end
  end
end

---@param run jobrun.Run
---@param report jobrun.SettingProblem
local function prepare_binding(run, report)
  run.binds_near_gpus = run.may_use_gpus and gpu_count.is_worthwhile() and gpu_count.visible() > 0
  if run.binds_near_gpus or run.launch.bind ~= "cores" then
    local problem
    run.topology, problem = topology.read()
    if problem then
      report("bind", "the ranks are bound without regard to the machine's layout: " .. problem, true)
    end
  end
end

---@type {node: jobrun.Node, launch: table}?
local last_settings

---A sweep's runs mostly have the same settings, which are most of a plan's memory. Each fork pays for all of that.
---@param run jobrun.Run
---@return table launch
local function shared_settings(run)
  local node = run.tree.fields.launch
  if not (last_settings and tree.same(node, last_settings.node)) then
    last_settings = { node = node, launch = plain.from_node(node) }
    -- An elastic job may have none.
    last_settings.launch.max_restarts = last_settings.launch.max_restarts or 0
  end
  run.tree.fields.launch = last_settings.node
  return last_settings.launch
end

---Works out the run's identity and device. Some settings are valid alone, and can't run together or here.
---@param run jobrun.Run
---@param request jobrun.Request
---@param problems jobrun.Problems
function placement.settle(run, request, problems)
  local node = run.tree.fields.launch
  local function report(key, message, is_warning)
    local origin = node.fields[key] or node
    -- What was typed for this very start must not be passed over.
    if is_warning and not (key == "ranks_per_node" and is_typed(origin)) then
      problems:warn_at(origin, "launch." .. key, message)
    else
      problems:add_at(origin, "launch." .. key, message)
    end
  end
  local typed = {}
  for key, value in pairs(node.fields) do
    typed[key] = is_typed(value)
  end
  local launch = shared_settings(run)
  local own = identity.find(launch, typed, request.parent, report)
  run.launch, run.identity, run.device = launch, own, "cpu"
  run.may_restart = launch.max_restarts > 0 or (run.hooks.job or {}).on_failure ~= nil or own.least ~= nil
  if request.leaves_node_rank_open and own.size > 1 and not (own.attachment or ssh_node.place) then
    own.index, own.never_leads = -1, request.never_leads
  end
  if own.size == 1 then
    run.master_port = request.master_port
  end
  if run.traits.has_collectives then
    run.device = identity.device(launch, own, report)
  end
  run.may_use_gpus = run.device == "cuda" or not run.traits.has_collectives and launch.device ~= "cpu"
  if launch.bind ~= "none" then
    prepare_binding(run, report)
  end
  if own.size == 1 and launch.stdin >= own.ranks then
    report("stdin", ("there is no rank %d among %s"):format(launch.stdin, text.count(own.ranks, "rank")))
  end
  check_network(run, report)
  check_hosts_were_used(run, report)
  check_cores(own, problems)
  run.python = fs.expand_home(launch.python or (launch.env or {}).PYTHON_EXEC or os.getenv("PYTHON_EXEC") or "python3")
  if run.traits.is_python_job then
    check_python(run, problems, report)
  end
  local may_use_mpi = launch.backend == "auto" and run.device == "cpu" and own.attachment and own.attachment.mpi
  if (launch.backend == "mpi" or may_use_mpi) and run.traits.has_collectives then
    local problem
    own.mpi_module, problem = mpi.module_for(run, #run.combination > 0 or request.sweep ~= nil)
    if not problem and own.ranks > 1 then
      problem = "it needs one task for each rank; use --backend builtin"
    end
    if problem and launch.backend == "mpi" then
      report("backend", problem)
    end
  end
end

return placement
