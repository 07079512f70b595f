-- What a rank does, from the fork to its exit status.
local backend = require "jobrun.internal.rank.backend"
local comm = require "jobrun.internal.rank.comm"
local context = require "jobrun.internal.rank.context"
local environment = require "jobrun.internal.rank.environment"
local lazy = require "jobrun.internal.base.lazy"
local native = require "jobrun.internal.c.rank"
local supervisor = require "jobrun.internal.c.supervisor"
local text = require "jobrun.internal.base.text"
local traceback = require "jobrun.internal.data.traceback"
local words = require "jobrun.internal.plan.rank_command"

local binding = lazy "jobrun.internal.rank.binding"

local worker = {}

---@class jobrun.Failure
---@field err any As it was raised.
---@field code integer
---@field is_own boolean Not an interruption for another rank's sake.

---The message handler. It reports at once, so that peers who fail in turn are not blamed.
---@param err any
---@return jobrun.Failure
local function note_failure(err)
  native.note_stack()
  if native.was_interrupted() then
    native.log_late_error("after the interrupt: " .. traceback.of(err, 2))
    return { err = err, code = 1, is_own = false }
  end
  return { err = err, code = native.report_failure(traceback.of(err, 2)), is_own = true }
end

---Lua calls no handler when it runs out of memory, or when the handler itself fails.
---@param ok boolean
---@param result any
---@return jobrun.Failure?
local function failure_in(ok, result)
  return not ok and (type(result) == "table" and result or note_failure(result)) or nil
end

---@param name "on_error"|"teardown"
---@param hook? function
---@param ... any
---@return integer? code If it fails.
local function call_closing(name, hook, ...)
  if not hook then
    return nil
  end
  local ok, report = xpcall(hook, traceback.handler, ...)
  if not ok then
    return native.report_closing_error(("in %s: %s"):format(name, report))
  end
end

---@param network jobrun.LoadedNetwork
---@param ctx jobrun.Context
local function train(network, ctx)
  local trainer = network.module.new(ctx.opt, ctx)
  if (type(trainer) ~= "table" and type(trainer) ~= "userdata") or not trainer.train then
    error(("%s: `new` must return an object with a method :train()"):format(network.name), 0)
  end
  trainer:train()
end

---@param attempt jobrun.Attempt
---@param rank integer
---@return integer status
local function run_hooks(attempt, rank)
  local hooks, network, launch = attempt.job.hooks, attempt.job.network, attempt.job.launch
  local ctx = context.new(attempt, rank)
  math.randomseed(ctx.rank_seed)
  native.start(launch.collective_timeout, supervisor.signals[launch.stop_signal])
  local failure = failure_in(native.call_interruptibly(function()
    backend.join(attempt, ctx)
    if hooks.setup then
      hooks.setup(ctx)
    end
    if hooks.run then
      hooks.run(ctx)
    elseif network then
      train(network, ctx)
    end
  end, note_failure))
  if not ctx.comm then
    return failure and failure.code or 1
  end
  if failure and failure.is_own then
    call_closing("on_error", hooks.on_error, ctx, failure.err)
  end
  local teardown_code = call_closing("teardown", hooks.teardown, ctx)
  local code = failure and failure.code or teardown_code
  if native.was_interrupted() then
    comm.leave_early(ctx.comm)
    return code or 0
  elseif code then
    return code
  end
  local _, problem = comm.leave(ctx.comm)
  return problem and (native.was_interrupted() and 1 or native.report_failure(problem)) or 0
end

---@param attempt jobrun.Attempt
---@param rank integer
---@return integer status
function worker.enter(attempt, rank)
  local local_rank = rank - attempt.place.first + attempt.place.local_first
  local command, variables = words.for_rank(attempt.job.description, attempt.job, rank, local_rank)
  environment.export(attempt, rank, local_rank, variables)
  if attempt.job.launch.bind == "cores" then
    binding(rank - attempt.place.first, attempt.place.count)
  end
  if not command then
    return run_hooks(attempt, rank)
  end
  local reason, code = native.exec(table.move(attempt.args, 1, #attempt.args, #command + 1, command))
  return native.report_failure(("cannot run %s: %s"):format(text.quote(command[1]), reason), code)
end

---Calls a hook in a group of its own.
---@param hook function
---@param first any
---@param second any
---@return integer status
function worker.call_alone(hook, first, second)
  native.start(math.huge, 0)
  local failure = failure_in(native.call_interruptibly(function()
    hook(first, second)
  end, note_failure))
  return failure and failure.code or 0
end

return worker
