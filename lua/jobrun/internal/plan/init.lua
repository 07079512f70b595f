-- Works out every run of a job, and refuses the whole if any part is wrong. Nothing has started yet.
local elastic = require "jobrun.internal.plan.elastic"
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local limits = require "jobrun.internal.base.limits"
local lint = require "jobrun.internal.config.lint"
local load_code = require "jobrun.internal.config.load_code"
local placement = require "jobrun.internal.plan.placement"
local read_only = require "jobrun.internal.base.read_only"
local record = require "jobrun.internal.plan.record"
local secrets = require "jobrun.internal.plan.secrets"
local system = require "jobrun.internal.c.system"
local traits = require "jobrun.internal.plan.traits"
local tree = require "jobrun.internal.data.tree"

local configure = lazy "jobrun.internal.plan.configure"
local description = lazy "jobrun.internal.config.description"
local hydra_keys = lazy "jobrun.internal.config.hydra.keys"
local rank_command = lazy "jobrun.internal.plan.rank_command"
local sweep = lazy "jobrun.internal.plan.sweep"
local sweep_checks = lazy "jobrun.internal.plan.sweep_checks"

local plan = {}

---Once `plan.freeze` has had it, nothing changes it.
---@class jobrun.Run
---@field tree jobrun.Node The resolved description.
---@field variant jobrun.Variant
---@field combination jobrun.Override[] Its values in a sweep.
---@field dir string
---@field hooks jobrun.Hooks
---@field network? jobrun.LoadedNetwork
---@field number integer In a sweep, from 1.
---@field description jobrun.Description
---@field facts table<string, function> For ${run:...}.
---@field told_world_size? integer What a template was told.
---@field traits jobrun.Traits
---@field written_command? jobrun.Node With its templates.
---@field launch table Its settings; only in a plan that is to be run, as are the next three.
---@field identity jobrun.NodeIdentity
---@field device "cpu"|"cuda"
---@field python string The interpreter. It is code, so each node has its own.
---@field may_use_gpus boolean
---@field binds_near_gpus? boolean
---@field topology? jobrun.Topology Where its binding needs one.
---@field earlier? jobrun.Status Of the run that it goes on from.
---@field record jobrun.Record Only in a plan that is to be stored, as is the next.
---@field is_private boolean
---@field templates? jobrun.Node The record, as it is stored; only once it is frozen, as is the next.
---@field is_afresh boolean
---@field reworked? string[] The keys that a resume has worked out anew.
---@field shown? jobrun.Node For `ctx.opt`, where that is another node's.
---@field master_port? integer
---@field adjust_output? jobrun.OutputAdjustment
---@field may_restart boolean Only in a plan that is to be run.
---@field outlasts_losses? boolean It is elastic, and sets no `max_restarts`.
---@field advises_resume boolean After a stop.

---@param naming jobrun.Naming
---@param job jobrun.Description
---@return table<string, function> facts
---@return table<string, any> told
---@return fun(resolver: jobrun.Resolver) check_kept Whether what templates were told still holds.
local function facts_of_run(naming, job)
  local facts, told, problems = {}, {}, job.problems
  local sources = {
    dir = function(resolver)
      return job.request.dir or placement.run_dir(resolver, naming)
    end,
    world_size = function(resolver)
      if job.request.world_size then
        return job.request.world_size
      end
      return placement.world_size(resolver, job.request.parent)
    end,
  }
  for name, find in pairs(sources) do
    facts[name] = function(resolver)
      local value, problem = find(resolver)
      told[name] = told[name] or value
      return value, problem
    end
  end
  return facts,
    told,
    function(resolver)
      for _, name in ipairs { "dir", "world_size" } do
        local now = told[name] and sources[name](resolver)
        if now and now ~= told[name] then
          problems:add(
            ("configure changes ${run:%s} from %s to %s, after a template has used it"):format(name, told[name], now)
          )
        end
      end
    end
end

---@param job jobrun.Description
---@param resolver jobrun.Resolver
---@return jobrun.Node|false
local function resolve_all(job, resolver)
  local launch = resolver:find { "launch" }
  placement.check_keys(launch and resolver:content(launch) or nil, job.problems)
  return resolver:resolve(resolver.root)
end

---@param job jobrun.Description
---@param run jobrun.Run
local function attach_network(job, run)
  local name = run.tree.fields.network
  if tree.is_absent(name) or not tree.is_absent(run.tree.fields.command) then
    return
  elseif name.value == nil then
    return job.problems:add_at(name, "network", "expected text, found " .. tree.describe(name))
  end
  run.network = load_code.network(tree.word(name))
  local problem = run.network.problem
  if problem and run.network.is_missing and job.request.command == "show" then
    job.problems:warn_at(name, "network", problem)
  elseif problem then
    job.problems:add_at(name, "network", problem)
  end
end

---@param job jobrun.Description
---@param run jobrun.Run
local function check_has_work(job, run)
  local hooks, command = run.hooks, run.tree.fields.command
  if tree.is_absent(command) and not run.network and not next(hooks) then
    job.problems:add(
      (job.request.config or job.stem) .. ": nothing to run; give it a `network`, `hooks` or a `command`"
    )
  elseif not tree.is_absent(command) and (hooks.setup or hooks.run or hooks.teardown or hooks.on_error) then
    job.problems:warn_at(command, "command", "it runs in place of the network and the rank hooks")
  end
  if hooks.job and hooks.job.before_command and tree.is_absent(command) then
    job.problems.warn("before_command", "the job hook before_command never runs, since the job has no `command`")
  end
end

---Each rank's command and variables are tried now, so that a fault stops the job before it starts.
---@param job jobrun.Description
---@param run jobrun.Run
local function prepare_ranks(job, run)
  placement.settle(run, job.request, job.problems)
  local _, _, _, has_rank_templates = tree.measure(run.tree)
  if not has_rank_templates then
    return
  end
  for rank = 0, run.identity.ranks - 1 do
    rank_command.for_rank(job, run, math.max(run.identity.index, 0) * run.identity.ranks + rank, rank)
  end
end

---@param job jobrun.Description
---@param resolved jobrun.Node
local function check_dialect_kept(job, resolved)
  local node = keypath.get(resolved, "launch.dialect")
  if (node ~= nil and node.value == "hydra") ~= (job.dialect == "hydra") then
    local message =
      "the files have been read in another dialect; write it plainly in the config, or put --dialect before that"
    job.problems:add_at(node or resolved, "launch.dialect", message)
  end
end

---The later layer's counts. Stored, both would be of one layer.
---@param resolved jobrun.Node
---@return jobrun.Node
local function with_one_list_of_hosts(resolved)
  local hosts, file = keypath.get(resolved, "launch.hosts"), keypath.get(resolved, "launch.hostfile")
  if not (hosts and file) or tree.is_absent(hosts) or tree.is_absent(file) then
    return resolved
  end
  local settled, loser = tree.copy(resolved), tree.layer(hosts) < tree.layer(file) and "hosts" or "hostfile"
  settled.fields.launch = tree.without(resolved.fields.launch, { [loser] = true })
  return settled
end

---@param whole jobrun.Description
---@param combination jobrun.Override[]
---@param naming jobrun.Naming
---@return jobrun.Run?
local function plan_run(whole, combination, naming)
  local job = whole:for_run(combination)
  if not job then
    return nil
  end
  local problems, variant = job.problems, job:variant(combination)
  job.sweep_number, job.hydra_job_name = naming.number, variant.hydra and keypath.get(variant.hydra, "job.name")
  job:check_late_flags(variant)
  lint.check_keys(variant.root, variant.declarations, problems)
  local facts, told, check_facts_kept = facts_of_run(naming, job)
  local input = { facts = facts, job_options = variant.declarations.by_name, inputs = {} }
  ---@type jobrun.Node?
  local hooks_node = variant.root.fields.hooks
  local root =
    tree.without(variant.root, { options = true, sweep = true, hooks = hooks_node ~= nil and hooks_node.keys ~= nil })
  local resolver = job:resolver(root, variant.declarations, input)
  local first_resolver = resolver
  if root.fields.hooks then
    hooks_node = resolver:get("hooks") or nil
  end
  local hooks = load_code.hooks(hooks_node, problems, job.dialect)
  -- They belong to the description, and are no work of the run's.
  job.run_template_hooks, hooks.templates = hooks.templates or {}, nil
  if job.request.is_resumption then
    hooks.configure = nil
  end

  -- It is resolved after configure, so for now it stays as it is.
  local command = hooks.configure and root.fields.command and resolver:find { "command" }
  if command then
    command.result = command.node
  end
  local resolved = resolve_all(job, resolver)
  if resolved and job.dialect then
    hydra_keys.check_values(resolver, problems)
  end
  if resolved and hooks.configure and #problems.errors == 0 then
    local configured = configure.run(hooks.configure, resolved, problems, job.request.command == "run")
    resolved = false
    if configured then
      resolver = job:resolver(configured, job.own_declarations, input)
      resolved = resolve_all(job, resolver)
    end
    check_facts_kept(resolver)
  end
  if not resolved then
    return nil
  end
  lint.check_values(resolved, problems)
  if not job.request.is_exec then
    check_dialect_kept(job, resolved)
  end
  if job.dialect then
    resolved = hydra_keys.with_fallback_seed(resolved, job.drawn_seed)
  end
  resolved = with_one_list_of_hosts(resolved)
  local outlasts_losses
  resolved, outlasts_losses = elastic.settle_restarts(resolved)
  ---@type table
  local run = {
    outlasts_losses = outlasts_losses,
    tree = resolved,
    variant = variant,
    combination = combination,
    number = naming.number or 1,
    description = job,
    facts = facts,
    dir = facts.dir(resolver),
    hooks = hooks,
    traits = tree.is_absent(resolved.fields.command) and traits.lua or traits.program,
    adjust_output = job.request.adjust_output,
    advises_resume = not job.request.is_exec,
    written_command = resolver.root.node.fields.command,
  }
  attach_network(job, run)
  local has_python = run.network and run.network.python_file
    or not tree.is_absent(keypath.get(resolved, "launch.python"))
  if has_python and run.traits == traits.lua then
    run.traits = traits.python
  end
  if job.request.command ~= "show" then
    check_has_work(job, run)
    run.record = record.of(first_resolver, run)
    run.is_private = secrets.are_in(resolved, input.inputs)
  end
  if job.request.command == "run" then
    prepare_ranks(job, run)
  end
  run.told_world_size = told.world_size
  elastic.check_world_size(run, problems)
  return run
end

---@param job jobrun.Description
---@return jobrun.Axis[] axes
---@return jobrun.Variant variant The job without its sweep's values.
local function find_axes(job)
  local flags = {}
  for _, flag in ipairs(job.request.sweeps) do
    local node = sweep.values_of_flag(flag, job)
    if node then
      table.insert(flags, { key = (flag.adds and "+" or "") .. flag.key, node = node })
    end
  end
  -- The network may itself be swept, so nothing is checked against its options yet.
  local variant = job:draft {}
  local resolver = job:resolver(variant.root, variant.declarations, {})
  local overridden = {}
  for _, applied in ipairs(variant.applied) do
    if not applied.is_choice then
      table.insert(overridden, applied)
    end
  end
  for _, override in ipairs(job.overrides) do
    if job:is_choice(override) then
      if not override.adds then
        table.insert(overridden, { key = override.key, is_group = true })
      end
    elseif not (override.typed or ""):find("^%s*{") then
      table.insert(overridden, { key = (override.key:gsub("%-", "_")) })
    end
  end
  for index = 1, #overridden do
    local pair = variant.declarations.by_name[overridden[index].key]
      or description.network_options(variant)[overridden[index].key]
      or {}
    for _, half in ipairs(pair.from or {}) do
      overridden[#overridden + 1] = { key = half }
    end
    for _, flag in ipairs(flags) do
      if flag.key == overridden[index].key then
        job.problems:warn_at(flag.node, flag.key, "this key is also overridden, which removes it from the sweep")
      end
    end
  end
  local function expand(node)
    return resolver:expanded(resolver:find { "sweep" } or resolver.root, node)
  end
  local node = variant.root.fields.sweep
  return sweep.axes {
    node = node and expand(node) or nil,
    flags = flags,
    overridden = overridden,
    expand = expand,
    problems = job.problems,
    composition = job.composition,
  },
    variant
end

---@param job jobrun.Description
---@param stamp string
---@return jobrun.Run[]?
local function plan_sweep(job, stamp)
  local axes, variant = find_axes(job)
  if #axes == 0 then
    return nil
  end
  local count = sweep.count(axes, tree.without(variant.root, { sweep = true, options = true }), job.problems)
  local name = keypath.get(variant.root, "name")
  local name_differs = name and tree.is_template(name)
  for _, axis in ipairs(axes) do
    name_differs = name_differs or axis.key == "name" or axis.is_group
  end
  local runs, nodes, bytes = {}, 0, 0
  for number = 1, count do
    local combination = sweep.combination(axes, number)
    local naming = {
      stamp = stamp,
      shared_name = name_differs and job.stem or nil,
      label = sweep.label(combination, number, count),
      number = number,
    }
    local known = #job.problems.errors
    runs[number] = plan_run(job, combination, naming)
    if runs[number] then
      sweep_checks.check_same_axes(job, runs[number].description)
    end
    for index = known + 1, #job.problems.errors do
      job.problems.errors[index] = ("%s (in run %d of the sweep: %s)"):format(
        job.problems.errors[index],
        number,
        sweep.describe(combination)
      )
    end
    if runs[number] then
      local more_nodes, more_bytes = tree.measure(runs[number].tree)
      nodes, bytes = nodes + more_nodes, bytes + more_bytes
    end
    if nodes > limits.sweep_nodes or bytes > limits.sweep_text_bytes then
      local message = "its runs expand to more than %d keys and values or %d MiB of text, which is the limit"
      job.problems:raise_at(
        axes[1].values[1],
        "sweep",
        message:format(limits.sweep_nodes, limits.sweep_text_bytes >> 20)
      )
    end
  end
  if #job.problems.errors == 0 then
    sweep_checks.check(axes, runs, job.problems)
  end
  return runs
end

---@param job jobrun.Description
---@return jobrun.Run[]
function plan.runs(job)
  local stamp = ("%s-%06x"):format(os.date("%Y%m%d-%H%M%S", job.surroundings.now), system.random() >> 8)
  local may_sweep = job.merged.fields.sweep or #job.request.sweeps > 0
  for _, override in ipairs(job.overrides) do
    may_sweep = may_sweep or keypath.split(override.key)[1] == "sweep"
  end
  local runs
  if may_sweep then
    runs = plan_sweep(job, stamp)
  end
  runs = runs or { plan_run(job, {}, { stamp = stamp }) }
  job.problems:raise_any()
  return runs
end

---@param runs jobrun.Run[] To be run or stored.
---@return jobrun.Run[] runs Each raises on a change to itself, its settings or its identity.
function plan.freeze(runs)
  local frozen = {}
  for index, run in ipairs(runs) do
    run.templates, run.is_afresh = record.to_node(run.record), run.description.request.afresh or false
    -- A sweep's runs mostly have the same, and each fork pays for all that is held.
    local before = index > 1 and runs[index - 1].templates
    if before and run.templates and tree.same(before, run.templates) then
      run.templates = before
    end
    if run.launch then
      run.launch, run.identity = read_only(run.launch), read_only(run.identity)
    end
    frozen[index] = read_only(run)
  end
  return frozen
end

return plan
