-- A rank that runs Lua hooks: from the fork to its exit status.
local backend = require "jobrun.internal.rank.backend"
local comm = require "jobrun.internal.rank.comm"
local context = require "jobrun.internal.rank.context"
local lazy = require "jobrun.internal.base.lazy"
local native = require "jobrun.internal.c.rank"
local process = require "jobrun.internal.rank.process"
local supervisor = require "jobrun.internal.c.supervisor"
local traceback = require "jobrun.internal.data.traceback"

local run_python_network = lazy "jobrun.internal.rank.python.default_run"

local worker = {}

---@class jobrun.Failure
---@field err any As it was raised.
---@field code integer
---@field is_own boolean Not an interruption for another rank's sake.

---@param err any
---@return jobrun.PythonEnd? ended If the error only passes on Python's exit or death, which is reported already.
local function python_end_in(err)
  local session = context.python_session()
  local ended = session and session.last_end
  if ended and type(err) == "string" and err:find(ended.message, 1, true) then
    return ended
  end
end

---The message handler. It reports at once, so that peers who fail in turn are not blamed.
---@param err any
---@return jobrun.Failure|false failure False after `sys.exit(0)`.
local function note_failure(err)
  native.note_stack()
  local ended = python_end_in(err)
  if ended then
    return ended.code ~= 0 and { err = err, code = ended.code, is_own = ended.is_own }
  elseif native.was_interrupted() then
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
  if ok then
    return nil
  elseif type(result) == "table" then
    return result
  end
  return note_failure(result) or nil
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
  local ended = not ok and python_end_in(report)
  if not ok and not (ended and ended.code == 0) then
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

---Python's end is reported at once, so the job's interrupt may overtake its error; or a hook may have caught that.
---@param failure? jobrun.Failure
---@return jobrun.Failure?
local function with_python_failure(failure)
  local session = context.python_session()
  if session and session.failure and not (failure and failure.is_own) then
    return { err = session.failure.message, code = session.failure.code, is_own = true }
  end
  return failure
end

---A hook that was cut short may have gone ahead from a call on which the ranks disagree.
---@param failure? jobrun.Failure
---@return jobrun.Failure?
local function with_late_mismatch(failure)
  local _, mismatch = comm.compare_made_calls()
  local code = mismatch and native.report_failure(mismatch)
  if code and not (failure and failure.is_own) then
    return { err = mismatch, code = code, is_own = true }
  end
  return failure
end

---@param code? integer If a hook has failed.
---@param has_failed boolean By itself, and not by an interrupt.
---@return integer? code
local function close_python(code, has_failed)
  local session = context.python_session()
  if not session then
    return code
  end
  session:close(has_failed)
  return session.failure and session.failure.code or code
end

---@param world jobrun.Comm
---@param grace number
---@param code? integer If a hook has failed.
---@return integer status
local function leave(world, grace, code)
  if native.was_interrupted() then
    comm.leave_early(world)
    return code or 0
  elseif code then
    return code
  end
  local _, problem = comm.leave(world, grace)
  if not problem then
    return 0
  elseif native.was_interrupted() then
    return 1
  end
  return native.report_failure(problem)
end

---Hooks may change `ctx` as they like, so nothing here reads it once they have it.
---@param launched jobrun.RankLaunch
---@param rank integer
---@return integer status
function worker.enter(launched, rank)
  process.set_up(launched, rank)
  local hooks, network, launch = launched.run.hooks, launched.run.network, launched.run.launch
  local ctx, world = context.new(launched, rank), nil
  math.randomseed(ctx.rank_seed)
  native.start(launch.collective_timeout, supervisor.signals[launch.stop_signal])
  local failure = failure_in(native.call_interruptibly(function()
    world = backend.join(launched, ctx)
    context.set_world(ctx, world)
    if hooks.setup then
      hooks.setup(ctx)
    end
    if hooks.run then
      hooks.run(ctx)
    elseif network and network.python_file then
      run_python_network(ctx)
    elseif network then
      train(network, ctx)
    end
    comm.catch_up()
  end, note_failure))
  if not world then
    return failure and failure.code or 1
  end
  failure = with_late_mismatch(with_python_failure(failure))
  if failure and failure.is_own then
    call_closing("on_error", hooks.on_error, ctx, failure.err)
  end
  local teardown_code = call_closing("teardown", hooks.teardown, ctx)
  local code = close_python(failure and failure.code or teardown_code, failure ~= nil and failure.is_own)
  return leave(world, launch.grace, code)
end

---For a hook that has a process to itself.
---@param call fun()
---@return integer status
function worker.call_alone(call)
  native.start(math.huge, 0)
  local failure = failure_in(native.call_interruptibly(call, note_failure))
  return failure and failure.code or 0
end

return worker
