-- `ctx`: what a hook knows of its rank, and what it can ask of jobrun.
local backend = require "jobrun.internal.rank.backend"
local layout = require "jobrun.internal.plan.layout"
local lazy = require "jobrun.internal.base.lazy"
local native = require "jobrun.internal.c.rank"
local plain = require "jobrun.internal.data.plain"
local resolved = require "jobrun.internal.data.resolved"
local system = require "jobrun.internal.c.system"

local call_options = lazy "jobrun.internal.base.call_options"
local results = lazy "jobrun.internal.rank.results"
local spare_argument = lazy "jobrun.internal.base.spare_argument"
local start_python = lazy "jobrun.internal.rank.python"

local context = {}

---@class jobrun.Context
---@field opt table The resolved description.
---@field args string[] The words after `--`.
---@field dir string The run directory.
---@field rank integer From 0.
---@field world_size integer
---@field local_rank integer
---@field local_world_size integer
---@field node_rank integer
---@field nodes integer
---@field is_main boolean
---@field distributed boolean
---@field attempt integer From 0.
---@field resumed boolean This run directory has run before.
---@field pid integer
---@field device string
---@field backend string
---@field launcher string
---@field seed integer
---@field rank_seed integer
---@field comm jobrun.Comm
local Context = {}
Context.__index = Context

---The rank's own facts, which hold whatever a hook does to the fields of `ctx`.
---@class jobrun.RankFacts
---@field launched jobrun.RankLaunch
---@field opt table
---@field dir string
---@field is_main boolean
---@field rank_seed integer
---@field world jobrun.Comm Once it has joined, as is the next.
---@field device string
---@field python? jobrun.Python
---@field python_session? jobrun.PythonSession
---@field python_problem? string Why it could not be started.
local own

---@param self jobrun.Context
---@return jobrun.Comm comm `ctx.comm`, which may be a part of the job; failing that, the whole.
local function comm_of(self)
  if getmetatable(self.comm) == getmetatable(own.world) then
    return self.comm
  end
  return own.world
end

---@param self any
---@param name string
local function check_self(self, name)
  if getmetatable(self) ~= Context then
    error(("%s is a method; call it with a colon, as ctx:%s(...)"):format(name, name), 3)
  end
end

---@param is_right any
---@param message string
---@param value any
local function check(is_right, message, value)
  if is_right then
    return
  end
  local found = type(value)
  if found == "string" then
    found = ("%q"):format(value)
  elseif found == "number" then
    found = tostring(value)
  end
  error(("%s, found %s"):format(message, found), 3)
end

---As `print`, but it reaches the terminal from any rank.
---@param ... any
function Context:print(...)
  check_self(self, "print")
  local words = table.pack(...)
  for index = 1, words.n do
    words[index] = tostring(words[index])
  end
  local mark = native.show_mark
  io.stdout:write(mark .. table.concat(words, "\t", 1, words.n):gsub("\n", "\n" .. mark) .. "\n")
  io.stdout:flush()
end

---Prints with the time, and the caller's file and line.
---@param message any
function Context:echo(message)
  check_self(self, "echo")
  local caller = debug.getinfo(2, "Sl")
  local file = caller and (caller.source:match("^@(.*)$") or caller.short_src):match("[^/]*$") or "?"
  print(
    ("[%s] (%s, line%d)=> "):format(os.date("%m-%d-%H:%M:%S"), file, caller and caller.currentline or 0)
      .. tostring(message)
  )
end

---Collective. Writes `<name>_rank_<r>.json` on each rank, and all of them joined as `<name>.json`.
---@param list any[]
---@param dir? string Default: the run directory.
---@param name? string Default: "result".
---@return string path Of the joined file.
function Context:save_result(list, dir, name, ...)
  check_self(self, "save_result")
  -- Other projects' functions of this name take a key there, by which they drop duplicates.
  local spare = ...
  if spare and spare ~= "" and type(spare) ~= "number" then
    local message = "save_result: expected nothing after the name"
    check(not spare_argument.is_written(5, message), message, spare)
  end
  dir, name = dir or own.dir, name or "result"
  check(type(dir) == "string" and dir ~= "", "save_result: expected a folder", dir)
  check(type(name) == "string" and name:find("^[^/%z]+$"), "save_result: expected a name without a slash", name)
  local stem = dir .. "/" .. name
  local problem = results.save(comm_of(self), list, stem)
  if problem then
    error("save_result: " .. problem, 2)
  end
  return stem .. ".json"
end

---Appends a line to metrics.jsonl. Only rank 0's call writes, so all ranks may make it.
---@param step integer
---@param metrics table<string, any>
function Context:log_metrics(step, metrics, ...)
  check_self(self, "log_metrics")
  call_options.refuse_spare("log_metrics", ...)
  check(type(step) == "number" and math.tointeger(step), "log_metrics: expected the step's number", step)
  check(type(metrics) == "table", "log_metrics: expected a table of values", metrics)
  native.set_step(math.floor(step))
  local problem = own.is_main and results.log_metrics(own.dir, math.floor(step), metrics)
  if problem then
    error("log_metrics: " .. problem, 2)
  end
end

---Collective: true on all ranks at the same call, once a stop was requested.
---@return boolean
function Context:should_stop(...)
  check_self(self, "should_stop")
  if ... == true then
    error("should_stop takes no vote; to stop on a condition of your own, allreduce it", 2)
  end
  return native.should_stop(comm_of(self))
end

---@param ctx jobrun.Context
local function open_python(ctx)
  local ok, python, session = pcall(start_python, ctx, own)
  if ok then
    own.python, own.python_session = python, session
  else
    own.python_problem = tostring(python)
  end
end

---This rank's Python, which starts at the first call.
---@return jobrun.Python
function Context:python()
  check_self(self, "python")
  if not own.python and not own.python_problem then
    native.call_uninterrupted(open_python, self)
  end
  return own.python or error(own.python_problem, 2)
end

---Monotonic.
---@return number seconds
function Context.clock()
  return system.clock()
end

---@param seconds number
function Context:sleep(seconds)
  check_self(self, "sleep")
  check(type(seconds) == "number" and seconds >= 0, "sleep: expected a number of seconds from 0", seconds)
  native.sleep(seconds)
end

---It has no `comm` until the rank has joined.
---@param launched jobrun.RankLaunch
---@param rank integer
---@return jobrun.Context
function context.new(launched, rank)
  local run, start, assignment = launched.run, launched.start, launched.assignment
  local opt = plain.from_node(run.shown or run.tree)
  local seed = resolved.master_seed(run.shown or run.tree)
  local rank_seed = (seed + rank) % (1 << 32)
  ---@diagnostic disable-next-line: missing-fields
  own = { launched = launched, opt = opt, dir = start.dir, is_main = rank == 0, rank_seed = rank_seed }
  return setmetatable({
    opt = opt,
    args = launched.args,
    dir = start.dir,
    rank = rank,
    world_size = assignment.world_size,
    local_rank = layout.local_rank(assignment, rank),
    local_world_size = assignment.local_size,
    node_rank = assignment.node,
    nodes = assignment.nodes,
    is_main = rank == 0,
    distributed = assignment.world_size > 1,
    attempt = start.restarts,
    resumed = start.resumed,
    pid = system.pid(),
    device = "cpu",
    backend = backend.name(run.traits.is_python_job and "cpu" or start.device, start.uses_mpi, run.launch),
    launcher = run.identity.launcher,
    seed = seed,
    rank_seed = rank_seed,
  }, Context)
end

---@param ctx jobrun.Context
---@param world jobrun.Comm
function context.set_world(ctx, world)
  ctx.comm, own.world, own.device = world, world, ctx.device
end

---@return jobrun.PythonSession? session If a hook has started Python.
function context.python_session()
  return own and own.python_session
end

return context
