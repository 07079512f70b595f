-- What an agent's ranks are to do in one attempt.
local drivers = require "jobrun.internal.agent.driver"
local layout = require "jobrun.internal.plan.layout"
local lazy = require "jobrun.internal.base.lazy"
local ssh_node = require "jobrun.internal.platform.ssh_node"
local system = require "jobrun.internal.c.system"

local environment = lazy "jobrun.internal.rank.environment"
local net = lazy "jobrun.internal.c.net"
local program = lazy "jobrun.internal.rank.program"
local shares = lazy "jobrun.internal.rank.share"
local worker = lazy "jobrun.internal.rank.worker"
local yaml_writer = lazy "jobrun.internal.data.yaml_writer"

local work = {}

---How this agent is connected with the others.
---@class jobrun.Wiring
---@field leader_address string As it is reached from here.
---@field interface? string The one that reaches it.
---@field token? string
---@field rank_listeners? integer[]

---@class jobrun.Work
---@field launch table
---@field assignment jobrun.Assignment
---@field wiring jobrun.Wiring
---@field driver jobrun.Driver
---@field log_dir? string
---@field launched? jobrun.RankLaunch
---@field job_hooks? jobrun.JobHooksHandle
---@field facts_for_hooks? fun(): table
---@field output_of fun(rank: integer): jobrun.RankOutput
---@field before_fork fun()
---@field enter fun(rank: integer): integer In the new process; returns its exit status.

---@param run jobrun.Run
---@param start jobrun.Start
---@param place integer The agent's, in the layout.
---@param wiring jobrun.Wiring
---@param args string[]
---@param job_hooks? jobrun.JobHooksHandle
---@return jobrun.Work
function work.of_run(run, start, place, wiring, args, job_hooks)
  local assignment, launch, driver = layout.assignment(start.layout, place), run.launch, drivers[run.traits.driver]
  -- Taken now, so that the driver is loaded once, and not in each rank.
  local enter = driver.enter
  ---@type jobrun.RankLaunch
  local launched = { run = run, start = start, assignment = assignment, wiring = wiring, args = args, edits = {} }
  if driver.asks_agent then
    launched.socket = ("@jobrun-agent-%08x%08x"):format(system.random(), system.random())
  end
  if launch.inspect ~= false and (driver.asks_agent or run.traits.is_python_job) then
    launched.probe_socket = ("@jobrun-inspect-%08x%08x"):format(system.random(), system.random())
  end
  ---@type jobrun.Work
  return {
    launch = launch,
    assignment = assignment,
    wiring = wiring,
    driver = driver,
    log_dir = start.dir,
    launched = launched,
    job_hooks = job_hooks,
    facts_for_hooks = function()
      return {
        kind = "begin",
        description = yaml_writer.encode(run.shown or run.tree),
        restarts = start.restarts,
        resumed = start.resumed,
        node_rank = assignment.node,
        nodes = assignment.nodes,
        world_size = assignment.world_size,
      }
    end,
    output_of = function(rank)
      local output = {
        rank = rank,
        label = ("[rank %d] "):format(rank),
        reads_stdin = rank == launch.stdin,
        shows_stdout = launch.print == "all" or rank == 0,
        labels_stdout = launch.print == "all",
        shows_stderr = true,
      }
      if output.reads_stdin then
        ssh_node.tell { kind = "reads_input" }
      end
      -- That is where pdb writes its prompt.
      if output.reads_stdin and run.traits.is_python_job then
        output.shows_stdout = true
      end
      if run.adjust_output then
        run.adjust_output(output, layout.local_rank(assignment, rank), assignment)
      end
      return output
    end,
    before_fork = function()
      if run.traits.driver == "program" then
        program.before_fork()
      end
      for number, listener in ipairs(wiring.rank_listeners or {}) do
        net.pass_to_rank(listener, number <= assignment.count and assignment.first + number - 1 or -1)
      end
    end,
    enter = function(rank)
      return enter(launched, rank)
    end,
  }
end

---One hook, in a process that is supervised as a rank is.
---@param launch table
---@param start jobrun.Start For one agent and one rank.
---@param call fun()
---@return jobrun.Work
function work.of_hook(launch, start, call)
  ---@type jobrun.Work
  return {
    launch = launch,
    assignment = layout.assignment(start.layout, 0),
    wiring = { leader_address = "127.0.0.1" },
    driver = drivers.lua,
    output_of = function(rank)
      return { rank = rank, reads_stdin = true, shows_stdout = true, shows_stderr = true }
    end,
    before_fork = function() end,
    enter = function()
      return worker.call_alone(call)
    end,
  }
end

---Keeps the ranks to their run's part of the machine, and labels their output with its name.
---@param whole jobrun.Work It is changed.
---@param share? jobrun.Share
---@return jobrun.Work
function work.within(whole, share)
  if not share then
    return whole
  end
  local output_of, enter, ranks = whole.output_of, whole.enter, whole.assignment.world_size
  local variables = shares.variables(share, ranks)
  if whole.launched then
    whole.launched.share, whole.launched.share_variables = share, variables
  end
  function whole.output_of(rank)
    local output = output_of(rank)
    shares.adjust_output(share, output, ranks)
    return output
  end
  function whole.enter(rank)
    shares.enter(share)
    environment.export(variables)
    return enter(rank)
  end
  return whole
end

return work
