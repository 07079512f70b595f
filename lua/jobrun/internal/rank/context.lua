-- `ctx`: what a hook knows of its rank, and what it can ask of jobrun.
local backend = require "jobrun.internal.rank.backend"
local call_options = require "jobrun.internal.base.call_options"
local lazy = require "jobrun.internal.base.lazy"
local native = require "jobrun.internal.c.rank"
local plain = require "jobrun.internal.data.plain"
local system = require "jobrun.internal.c.system"

local results = lazy "jobrun.internal.rank.results"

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
  if not is_right then
    error(
      ("%s, found %s"):format(
        message,
        type(value) == "string" and ("%q"):format(value) or type(value) == "number" and value or type(value)
      ),
      3
    )
  end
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
  check(not spare or spare == "" or type(spare) == "number", "save_result: expected nothing after the name", spare)
  dir, name = dir or self.dir, name or "result"
  check(type(dir) == "string" and dir ~= "", "save_result: expected a folder", dir)
  check(type(name) == "string" and name:find("^[^/%z]+$"), "save_result: expected a name without a slash", name)
  local stem = dir .. "/" .. name
  local problem = results.save(self.comm, list, stem)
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
  local problem = self.is_main and results.log_metrics(self.dir, math.floor(step), metrics)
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
  return native.should_stop(self.comm)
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
---@param attempt jobrun.Attempt
---@param rank integer
---@return jobrun.Context
function context.new(attempt, rank)
  local run, place = attempt.job, attempt.place
  local opt = plain.from_node(run.shown or run.tree)
  return setmetatable({
    opt = opt,
    args = attempt.args,
    dir = attempt.dir,
    rank = rank,
    world_size = place.world_size,
    local_rank = rank - place.first + place.local_first,
    local_world_size = place.local_size,
    node_rank = place.node,
    nodes = place.nodes,
    is_main = rank == 0,
    distributed = place.world_size > 1,
    attempt = attempt.number,
    resumed = attempt.resumed,
    pid = system.pid(),
    device = "cpu",
    backend = backend.name(attempt, run.launch),
    launcher = run.seat.launcher,
    seed = opt.seed,
    rank_seed = (opt.seed + rank) % (1 << 32),
  }, Context)
end

return context
