-- A job as its files and its command line describe it, before any value is worked out.
local declarations = require "jobrun.internal.config.declarations"
local fs = require "jobrun.internal.base.fs"
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local load_code = require "jobrun.internal.config.load_code"
local merge = require "jobrun.internal.config.merge"
local option_types = require "jobrun.internal.config.option_types"
local overrides = require "jobrun.internal.config.overrides"
local problems = require "jobrun.internal.config.problems"
local resolver = require "jobrun.internal.config.resolver"
local settings = require "jobrun.internal.config.settings"
local system = require "jobrun.internal.c.system"
local templates = require "jobrun.internal.config.templates"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"

local groups = lazy "jobrun.internal.config.groups"
local hydra_overrides = lazy "jobrun.internal.config.hydra.overrides"
local layers = lazy "jobrun.internal.config.layers"

local description = {}

---@class jobrun.DeclarationMemo
---@field draft? {options: jobrun.Node, declarations: jobrun.Declarations}
---@field last? {network: any, options: any, own: jobrun.Option[], declarations: jobrun.Declarations}

---@class jobrun.Description
---@field request jobrun.Request
---@field stem string
---@field merged jobrun.Node The files.
---@field contributions jobrun.Contribution[]
---@field dialect? "hydra" That of the command line, and of jobrun's own keys.
---@field config? jobrun.File
---@field reader jobrun.Reader Only with that.
---@field composition? jobrun.Composition Only if it has groups.
---@field overrides jobrun.Override[] Those that choose groups among them.
---@field drawn_seed integer
---@field sweep_number? integer Only of one run, as is the next.
---@field hydra_job_name? jobrun.Node
---@field problems jobrun.Problems
---@field surroundings jobrun.Surroundings
---@field own_options jobrun.Option[]
---@field own_beside_command jobrun.Option[] Without `network`, which is then plain data.
---@field own_declarations jobrun.Declarations Of those.
---@field run_template_hooks? table<string, function> Once a run's hooks are loaded.
---@field private memo jobrun.DeclarationMemo Shared by a sweep's runs.
local Description = {}
Description.__index = Description

---@param extends jobrun.Node
---@return string[]
local function absolute_files(extends)
  local paths = {}
  if tree.is_absent(extends) then
    return paths
  end
  for index, entry in ipairs(extends.items or { extends }) do
    paths[index] = fs.absolute(fs.expand_home(entry.value))
  end
  return paths
end

---@param options jobrun.Option[]
---@return jobrun.Option[]
local function without_network(options)
  local rest = {}
  for _, option in ipairs(options) do
    if option.name ~= "network" then
      table.insert(rest, option)
    end
  end
  return rest
end

---@param request jobrun.Request
---@return jobrun.Description
local function new(request)
  local self = { request = request, problems = problems.new(), surroundings = templates.surroundings() }
  self.overrides, self.memo = {}, {}
  return setmetatable(self, Description)
end

---After CONFIG, --dialect is meant for the job's own key, if its files have one.
---@private
---@param extends? jobrun.Node
---@return string? dialect
function Description:typed_dialect(extends)
  local typed, late = nil, nil
  for _, override in ipairs(self.overrides) do
    if override.key == "launch.dialect" then
      typed, late = override.typed, nil
    elseif override.otherwise == "launch.dialect" then
      late = override.typed
    end
  end
  if not late then
    return typed
  end
  local first_look = layers.reader(problems.new(true))
  layers.open_config(first_look, self.request.config, { extends = extends, forced_dialect = typed })
  self.reader.roots = first_look.roots
  for _, root in pairs(first_look.roots) do
    if keypath.get(root, "dialect") or keypath.get(root, "options.dialect") then
      return typed
    end
  end
  return late
end

---@private
---@param composition jobrun.Composition
function Description:adopt(composition)
  self.composition, self.merged, self.contributions = composition, composition.merged, composition.contributions
end

---@package
---@param dialect any
function Description:set_dialect(dialect)
  self.dialect = dialect == "hydra" and dialect or nil
  for _, list in ipairs { self.overrides, self.request.sweeps } do
    for _, override in ipairs(list) do
      if override.source.is_word then
        override.source.dialect = self.dialect
      end
    end
  end
end

---@package
---@param extends? jobrun.Node In place of the config's own.
function Description:read_files(extends)
  self.reader = layers.reader(self.problems)
  local dialect = self:typed_dialect(extends)
  self.config = layers.open_config(self.reader, self.request.config, { extends = extends, forced_dialect = dialect })
  self:set_dialect(dialect or self.config.dialect)
  if self.config.has_groups then
    self:adopt(groups.compose(self, self.overrides))
  else
    self.merged, self.contributions = layers.merge(self.config.layer, self.problems)
  end
end

---For a resume. It warns of nothing, and a group that can't be read is left out.
---@param config string
---@param extends? jobrun.Node
---@param choices jobrun.Override[] They may also set `launch.dialect`.
---@return jobrun.Node merged
---@return jobrun.Composition? composition
function description.read_files_again(config, extends, choices)
  local self = new { command = "show", config = config, overrides = {}, sweeps = {}, late_flags = {}, args = {} }
  self.problems.warn, self.overrides = function() end, choices
  self:read_files(extends)
  return self.merged, self.composition
end

---@param request jobrun.Request
---@return jobrun.Description
function description.read(request)
  local self = new(request)
  local extends
  for _, override in ipairs(request.overrides) do
    local is_about_files = keypath.split(override.key)[1] == "extends"
    if is_about_files and request.root then
      self.problems:add(
        override.source.name .. ": `extends` is read from a config, and this job has its values already"
      )
    elseif is_about_files and override.key ~= "extends" then
      self.problems:add(override.source.name .. ": `extends` is replaced whole, as in extends=[base.yaml,large.yaml]")
    elseif is_about_files then
      local node, problem = overrides.parse(override.typed or "", override.source)
      extends = node or self.problems:add(problem or "")
      if override.adds then
        local message =
          ": this replaces the config's own `extends`, and adds nothing to it; list all, as in extends=[a.yaml,b.yaml]"
        self.problems.warn("+extends", override.source.name .. message)
      end
    else
      table.insert(self.overrides, override)
    end
  end
  if request.root then
    self.merged, self.contributions = request.root, { { root = request.root } }
    self:set_dialect((keypath.get(request.root, "launch.dialect") or {}).value)
  else
    self:read_files(extends)
    request.extends = extends and absolute_files(extends)
  end
  self.stem = text.excerpt(fs.stem(request.config or "job"), 255)
  self.drawn_seed = system.random()
  self.own_options = settings.all(self.stem, self.drawn_seed, self.dialect)
  self.own_beside_command = without_network(self.own_options)
  self.own_declarations = declarations.read(nil, self.own_beside_command, self.problems)
  return self
end

---@class jobrun.Variant One run's description, with its overrides in place.
---@field root jobrun.Node
---@field declarations jobrun.Declarations
---@field applied jobrun.Applied[]
---@field hydra? jobrun.Node The key of that name, which Hydra's dialect drops.

---@param override jobrun.Override
---@return boolean
function Description:is_choice(override)
  return self.composition ~= nil and self.composition.taken[override] == true
end

---@param combination jobrun.Override[] A sweep's values.
---@param declared jobrun.Declarations
---@param found jobrun.Problems
---@return jobrun.Variant
function Description:overridden(combination, declared, found)
  local context = { editor = keypath.editor(self.merged), declarations = declared, problems = found, applied = {} }
  context.composition = self.composition
  for _, list in ipairs { combination, self.overrides } do
    for _, override in ipairs(list) do
      local key = override.key
      if self:is_choice(override) then
        self.composition:note_keys(key, context.applied)
      elseif override.otherwise and not (context.editor.root.fields[key] or declared.root.children[key]) then
        overrides.apply(context, { key = override.otherwise, typed = override.typed, source = override.source })
      elseif override.source.dialect then
        hydra_overrides.apply(context, override)
      else
        overrides.apply(context, override)
      end
    end
  end
  local variant = { root = context.editor.root, declarations = declared, applied = context.applied }
  if variant.root.fields.hydra and (self.dialect or variant.root.fields.hydra.source.dialect) then
    variant.hydra, variant.root = variant.root.fields.hydra, tree.without(variant.root, { hydra = true })
  end
  return variant
end

---@param root jobrun.Node
---@param declared jobrun.Declarations
---@param extra table Fields of the resolver's input.
---@return jobrun.Resolver
function Description:resolver(root, declared, extra)
  local input = {
    job = self,
    problems = self.problems,
    declarations = declared,
    job_options = declared.by_name,
    surroundings = self.surroundings,
    facts = {},
    inputs = {},
  }
  for name, value in pairs(extra) do
    input[name] = value
  end
  return resolver.new(root, input)
end

---A stored value was checked once; since then `configure` may have changed it, or its file may have gone.
---@private
---@param option jobrun.Option
function Description:trust(option)
  for _, override in ipairs(self.overrides) do
    if override.key:gsub("%-", "_"):sub(1, #option.name) == option.name then
      return
    end
  end
  local stored = keypath.get(assert(self.request.root), option.name)
  option.optional = true
  if option.type ~= "pair" then
    function option.check(node)
      if stored and not tree.same(node, stored) then
        return option_types.checks[option.type](node, option)
      end
      return node
    end
  end
end

---@param network? jobrun.Node The network's options.
---@param options? jobrun.Node The job's.
---@param own jobrun.Option[]
---@return jobrun.Declarations
function Description:declare(network, options, own)
  local last = self.memo.last
  if not (last and last.network == network and last.options == options and last.own == own) then
    local both = network or options
    if network and not tree.is_absent(options) then
      both = merge.trees(network, assert(options), nil, "options")
    end
    last =
      { network = network, options = options, own = own, declarations = declarations.read(both, own, self.problems) }
    self.memo.last = last
    if self.request.is_resumption then
      for _, option in ipairs(last.declarations.options) do
        self:trust(option)
      end
    end
  end
  return last.declarations
end

---A first look, which knows only the options that the job itself declares, and reports nothing.
---@param combination jobrun.Override[]
---@return jobrun.Variant
function Description:draft(combination)
  local muted, options = problems.new(true), self.merged.fields.options
  if not options then
    return self:overridden(combination, self.own_declarations, muted)
  elseif (self.memo.draft or {}).options ~= options then
    self.memo.draft = { options = options, declarations = declarations.read(options, self.own_beside_command, muted) }
  end
  return self:overridden(combination, self.memo.draft.declarations, muted)
end

---What one run may change without touching the others of its sweep.
---@param combination jobrun.Override[]
---@return jobrun.Description? job Nil if its groups can't be chosen.
function Description:for_run(combination)
  local job, composition = setmetatable({}, { __index = self }), self.composition
  if not composition then
    return job
  end
  for _, setting in ipairs(combination) do
    if composition:chooses(setting.key, setting.adds) then
      local all = table.move(self.overrides, 1, #self.overrides, #combination + 1, { table.unpack(combination) })
      job:adopt(groups.compose(self, all))
      -- The next run finds the files that this one has read.
      composition.reader = job.composition.reader
      break
    end
  end
  if job.composition:report(self.problems) then
    return job
  end
end

---For --help and the like, which need no choice for a `???`.
---@return jobrun.Variant
function Description:outline()
  if self.composition and not self.composition:report(self.problems, true) then
    self.problems:raise_any()
  end
  return self:variant {}
end

---Templates that choose the network or a sweep's values are expanded before any run's hooks are loaded; those that
---choose a group, before there are any.
---@return table<string, function>
function Description:template_hooks()
  if self.run_template_hooks or not self.own_declarations then
    return self.run_template_hooks or {}
  end
  return load_code.hooks(self:draft({}).root.fields.hooks, problems.new(true), self.dialect).templates or {}
end

---Beside a `command`, a network need not exist and never runs. The command may still use the options of one that does.
---@param name? jobrun.Node
---@param found jobrun.Problems
---@return jobrun.Node? options
local function options_beside_command(name, found)
  if not name or name.value == nil or tree.is_absent(name) then
    return nil
  end
  local network, problem = user_error.catch(load_code.network, tree.word(name))
  if network and not network.is_missing then
    problem = network.problem
  end
  if problem then
    found:warn_at(name, "network", "the command runs without any options that it declares: " .. problem)
  end
  return network and network.options
end

---What the network of a draft declares, as far as that can be known.
---@param draft jobrun.Variant
---@return table<string, jobrun.Option>
function description.network_options(draft)
  local name = draft.root.fields.network
  local options
  if name and type(name.value) == "string" and not tree.is_template(name) then
    if tree.is_absent(draft.root.fields.command) then
      options = load_code.network(name.value).options
    else
      options = options_beside_command(name, problems.new(true))
    end
  end
  return declarations.read(options, {}, problems.new(true)).by_name
end

---Overrides need the options, the options need the network, and an override may choose the network.
---So they are applied twice, the first time only to find it.
---@param combination jobrun.Override[]
---@return jobrun.Declarations
function Description:declarations(combination)
  local draft = self:draft(combination)
  ---@type jobrun.Node?
  local name = draft.root.fields.network
  if name and tree.is_template(name) then
    name = self:resolver(draft.root, draft.declarations, { problems = problems.new(true) }):get("network") or nil
  end
  local options = draft.root.fields.options
  if not tree.is_absent(draft.root.fields.command) then
    return self:declare(options_beside_command(name, self.problems), options, self.own_beside_command)
  end
  local network = name and name.value ~= nil and not tree.is_absent(name) and load_code.network(tree.word(name))
  if name and network and network.problem and not (network.is_missing and self.request.command == "show") then
    -- Without its options, every override would be reported as unknown.
    self.problems:raise_at(name, "network", network.problem)
  end
  return self:declare(network and network.options or nil, options, self.own_options)
end

---@param combination jobrun.Override[]
---@return jobrun.Variant
function Description:variant(combination)
  return self:overridden(combination, self:declarations(combination), self.problems)
end

---After CONFIG, a flag of jobrun's could as well be meant for a key of the job.
---@param variant jobrun.Variant
function Description:check_late_flags(variant)
  for _, flag in ipairs(self.request.late_flags) do
    for _, key in ipairs { flag.name, (flag.name:gsub("%-", "_")) } do
      if (variant.root.fields[key] or variant.declarations.root.children[key]) and not settings.own_keys[key] then
        local value = text.shell_word(flag.typed or "1")
        local ours = ("--%s before the config"):format(flag.name)
        if flag.setting then
          ours = ("launch.%s=%s, or put %s"):format(flag.setting, value, ours)
        end
        self.problems:add(
          ("--%s is a flag of jobrun and a key of this job; write %s=%s for the job's key, and for jobrun's %s"):format(
            flag.name,
            key,
            value,
            ours
          )
        )
      end
    end
  end
end

return description
