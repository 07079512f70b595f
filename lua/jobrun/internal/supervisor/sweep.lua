-- A sweep is a queue of runs above the coordinator, which knows nothing of it.
local directory = require "jobrun.internal.rundir.directory"
local fs = require "jobrun.internal.base.fs"
local heap = require "jobrun.internal.base.heap"
local lazy = require "jobrun.internal.base.lazy"
local led_runs = require "jobrun.internal.supervisor.run"
local log = require "jobrun.internal.base.log"
local loop = require "jobrun.internal.loop"
local provenance = require "jobrun.internal.supervisor.provenance"
local results = require "jobrun.internal.report.result"
local stored_sweep = require "jobrun.internal.plan.stored_sweep"
local supervisor = require "jobrun.internal.c.supervisor"
local sweep_axes = require "jobrun.internal.plan.sweep"
local sweep_doubts = require "jobrun.internal.report.sweep_doubts"
local sweep_folder = require "jobrun.internal.rundir.sweep_folder"
local sweep_summary = require "jobrun.internal.supervisor.sweep_summary"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local resumption = lazy "jobrun.internal.plan.resumption"
local side_by_side = lazy "jobrun.internal.supervisor.side_by_side"

local sweep = {}

-- Far longer than another host takes from claiming a folder to storing its status.
local SECONDS_FOR_A_CLAIM = 1

---@class jobrun.LedSweep
---@field stored jobrun.Sweep
---@field entries table<integer, jobrun.SweepEntry> By number. Each gets its run's state.
---@field is_resumed boolean
---@field first_failure? {number: integer, code: integer}
local LedSweep = {}
LedSweep.__index = LedSweep

---A jobrun was killed while it readied the folder.
---@param run jobrun.Run
---@return integer? stop_signal It came before that was certain.
local function clear_abandoned_claim(run)
  local function is_claimed()
    return fs.exists(run.dir .. "/config.yaml") and not sweep_folder.has_begun(run.dir)
  end
  if not is_claimed() then
    return nil
  end
  local stop_signal = loop.pause(SECONDS_FOR_A_CLAIM)
  if not stop_signal and is_claimed() then
    directory.withdraw(run)
  end
  return stop_signal
end

---@private
---@param run jobrun.Run
---@param leader jobrun.Leader
---@return jobrun.Conclusion
function LedSweep:conclusion_of(run, leader)
  -- The plan may be older than the lock.
  if self.is_resumed and sweep_folder.success_of(run.dir) or run.earlier and run.earlier.state == "succeeded" then
    return { result = results.success(), lacks_agents = false }
  end
  local settings = text.excerpt(sweep_axes.describe(run.combination), 400)
  if not leader.share or leader.share.is_shown then
    log.say { ("run %d of %d: %s"):format(run.number, self.stored.entries[#self.stored.entries].number, settings) }
  end
  if self.is_resumed and not run.earlier then
    local stop_signal = clear_abandoned_claim(run)
    if stop_signal then
      return { result = results.stopped_by(stop_signal), lacks_agents = false }
    end
  end
  return led_runs.lead(run, leader)
end

---In a task.
---@param run jobrun.Run
---@param leader jobrun.Leader
---@return jobrun.Conclusion
function LedSweep:lead_one(run, leader)
  heap.keep_small()
  local entry = self.entries[run.number]
  entry.progress = { state = "running" }
  local conclusion, problem = user_error.catch(self.conclusion_of, self, run, leader)
  if not conclusion then
    leader:say { problem }
    conclusion = { result = results.without_culprit("failed", 1, "node", assert(problem)), lacks_agents = false }
  end
  local result = conclusion.result
  entry.progress = { state = result.state, exit_code = result.code }
  if result.code ~= 0 and (not self.first_failure or run.number < self.first_failure.number) then
    self.first_failure = { number = run.number, code = result.code }
  end
  return conclusion
end

---@param self jobrun.LedSweep
---@param runs jobrun.Run[]
---@param leader jobrun.Leader
---@return boolean is_cut_short By a node that is missing or busy.
local function run_in_turn(self, runs, leader)
  for index, run in ipairs(runs) do
    -- A pause of no length takes in the signals that have come.
    if loop.pause(0) or leader:stop_signal() then
      break
    end
    local conclusion = self:lead_one(run, leader)
    if conclusion.lacks_agents and conclusion.result.state == "failed" and index < #runs then
      return true
    end
  end
  return false
end

---@param runs jobrun.Run[]
---@param request jobrun.Request
---@return jobrun.LedSweep
local function take(runs, request)
  local stored = request.sweep or stored_sweep.create(runs, request)
  sweep_folder.lock(stored)
  local self = setmetatable({ stored = stored, entries = {}, is_resumed = request.sweep ~= nil }, LedSweep)
  for _, entry in ipairs(stored.entries) do
    self.entries[entry.number] = entry
    if entry.status and entry.status.attempts > 0 then
      provenance.compare_new_runs_with(entry.dir, entry.status)
    end
  end
  return self
end

---A run keeps an override only once it has started with it.
---@param run jobrun.Run
---@param folder string
---@param request jobrun.Request
---@return string
local function command_to_go_on(run, folder, request)
  local words = { resumption.command_for(run, folder) }
  for _, override in ipairs(request.command == "resume" and request.overrides or {}) do
    local plus = override.adds and "+" or ""
    local word = override.typed and plus .. override.key .. "=" .. override.typed or "--" .. plus .. override.key
    table.insert(words, text.shell_word(word))
  end
  return table.concat(words, " ")
end

---@param self jobrun.LedSweep
local function store_and_show_table(self)
  local summary, rows = sweep_summary(self.stored)
  local path = fs.join(self.stored.folder, "sweep.txt")
  local _, reason = fs.replace(path, summary, (system.info(self.stored.paths[1] or "") or {}).is_private)
  if reason then
    log.warn("cannot write %s: %s", path, reason)
  end
  for _, warning in ipairs(sweep_doubts(rows)) do
    log.warn("%s", warning)
  end
  log.say { "the sweep is in " .. self.stored.folder }
  supervisor.say(summary)
end

---Outside the loop. Refuses what can't be done.
---@param runs jobrun.Run[]
---@return jobrun.Sharing? sharing Nil if they go one after another.
function sweep.plan_sharing(runs)
  local wanted = runs[1].launch.parallel or 1
  for _, run in ipairs(runs) do
    if (run.launch.parallel or 1) ~= wanted and not run.description.request.is_resumption then
      user_error.raise "launch.parallel holds for the whole sweep, so it can't be swept, nor come with a swept choice"
    end
  end
  if wanted == 1 or wanted == "auto" and runs[1].identity.size > 1 then
    return nil
  end
  return side_by_side.plan(runs)
end

---In a task.
---@param runs jobrun.Run[]
---@param request jobrun.Request
---@param leader jobrun.Leader
---@param sharing? jobrun.Sharing
---@return integer status That of the first run that failed, unless a signal stopped the sweep.
function sweep.lead(runs, request, leader, sharing)
  local self = take(runs, request)
  local is_cut_short, stop_signal
  if sharing then
    is_cut_short, stop_signal = side_by_side.run(self, runs, sharing, leader.children)
  else
    is_cut_short = run_in_turn(self, runs, leader)
  end
  stop_signal = stop_signal or leader:stop_signal() or loop.stop_signal()
  local advice = "to go on: " .. command_to_go_on(runs[1], self.stored.folder, request)
  if is_cut_short then
    local lines = { "the sweep ends, since a node is missing or still busy; " .. advice }
    log.say(lines, "bad")
    leader:tell_followers { kind = "result", lines = lines }
  elseif stop_signal and not loop.is_orphaned() then
    log.say({ advice }, "warning")
  end
  store_and_show_table(self)
  if stop_signal then
    return 128 + stop_signal
  elseif is_cut_short and not self.first_failure then
    return 1
  end
  return self.first_failure and self.first_failure.code or 0
end

return sweep
