-- Gathers what is known of a rank that did not end well, while its board and its output are at hand.
local board = require "jobrun.internal.c.control"
local fs = require "jobrun.internal.base.fs"
local last_words = require "jobrun.internal.report.stderr_tail"
local lazy = require "jobrun.internal.base.lazy"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"

local environment = lazy "jobrun.internal.rank.environment"
local json_reader = lazy "jobrun.internal.data.json_reader"
local keypath = lazy "jobrun.internal.data.keypath"
local oom = lazy "jobrun.internal.platform.oom"
local user_error = lazy "jobrun.internal.base.user_error"

local autopsy = {}

local LONGEST_ERROR_FILE = 1024 * 1024
local LONGEST_WORDS = 8192

---@class jobrun.RankOutcome
---@field rank integer
---@field pid integer
---@field code integer
---@field age number Seconds since it failed.
---@field signal? integer
---@field peak_kib? integer
---@field report? string Its own.
---@field closing_errors? string A line for each of on_error and teardown that failed.
---@field reported_code? integer
---@field stack? string Where its Lua was.
---@field waiting_in? string
---@field awaited? integer[]
---@field words? string The end of its stderr.
---@field has_traceback? boolean
---@field is_secondary? boolean
---@field was_signalled? boolean By jobrun, as with the next four.
---@field was_spared? boolean
---@field was_killed? boolean
---@field was_deaf? boolean
---@field was_hurried? boolean
---@field was_closing? boolean It had come to on_error or teardown.
---@field ran_out_of_memory? boolean

---@param path string
---@return string? traceback
local function take_recorded_error(path)
  local content = fs.kind(path) == "file" and fs.read(path, LONGEST_ERROR_FILE)
  os.remove(path)
  local node = content and user_error.catch(json_reader.read, content, { name = path, layer = 0 })
  local stack = node and keypath.get(node, "message.extraInfo.py_callstack")
  return stack and type(stack.value) == "string" and stack.value or nil
end

---@param rank jobrun.LocalRank
---@param work jobrun.Work
---@param earlier_memory_kills? integer
---@return jobrun.RankOutcome
function autopsy.of(rank, work, earlier_memory_kills)
  local exit, cell = assert(rank.exit), board.rank(rank.rank, true)
  local recorded = work.runs_programs and take_recorded_error(environment.error_file(work.log_dir, rank.rank))
  local words = recorded and last_words.read(recorded) or last_words.of(rank.rank)
  local was_kill = exit.signal == supervisor.signals.KILL
  return {
    rank = rank.rank,
    pid = rank.pid,
    code = exit.code,
    signal = exit.signal,
    age = system.clock()
      - (cell.failed_at or words.has_traceback and not was_kill and rank.traceback_at or rank.exited_at),
    peak_kib = exit.peak_kib,
    report = cell.report,
    closing_errors = cell.closing_errors,
    reported_code = cell.reported_code,
    stack = not was_kill and cell.stack or nil,
    waiting_in = cell.waiting_in,
    awaited = cell.awaited,
    words = table.concat(words.lines, "\n"):sub(-LONGEST_WORDS),
    has_traceback = words.has_traceback,
    is_secondary = words.is_secondary and not was_kill,
    was_signalled = rank.was_signalled,
    was_spared = rank.was_spared,
    was_killed = rank.was_killed,
    was_deaf = rank.was_deaf,
    was_hurried = rank.was_hurried,
    was_closing = cell.closing,
    ran_out_of_memory = was_kill and earlier_memory_kills and (oom.kills() or 0) > earlier_memory_kills,
  }
end

return autopsy
