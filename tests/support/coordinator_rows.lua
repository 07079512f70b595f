-- The coordinator's behaviour as tables. A row is a time, an event, and every order that it gives, in sequence; an
-- order need only have the fields that are written here. Time passes only at a row.
local coordinator = require "jobrun.internal.supervisor.coordinator"
local job = require "simulated_job"
local json_writer = require "jobrun.internal.data.json_writer"

local TICK = { kind = "tick" }
local ABSENT = {}

local function matches(actual, expected)
  if expected == ABSENT then
    return actual == nil
  elseif type(expected) ~= "table" or type(actual) ~= "table" then
    return actual == expected
  elseif expected[1] and #actual ~= #expected then
    return false
  end
  for key, value in pairs(expected) do
    if not matches(actual[key], value) then
      return false
    end
  end
  return true
end

local function play(subject, rows)
  for number, row in ipairs(rows) do
    local expected, orders = { table.unpack(row, 3) }, subject:step(row[2], row[1])
    if #orders ~= #expected or not matches(orders, expected) then
      error(("row %d gave %s"):format(number, json_writer.encode(orders)), 2)
    end
  end
  return subject
end

-- Every agent has two ranks: agent a has 2a and 2a + 1.
local function new(size)
  return coordinator.new(job.shape(size), job.hello(0, 2))
end

local function join(index)
  return { kind = "join", ticket = index, member = { hello = job.hello(index, 2) } }
end

local function run(settings, hooks)
  return { kind = "run", policy = job.policy(2, settings, hooks) }
end

local function prepared()
  return { kind = "prepared", start = job.start() }
end

---One in its first attempt, since time 0.
local function running(size, settings, hooks)
  local subject = new(size)
  for index = 1, size - 1 do
    subject:step(join(index), 0)
  end
  return play(subject, { { 0, run(settings, hooks), { kind = "prepare" } }, { 0, prepared(), { kind = "start" } } })
end

local function from(origin, kind, fields)
  fields = fields or {}
  fields.kind, fields.origin, fields.attempt = kind, origin, fields.attempt or 1
  return fields
end

local function failed(rank, failure_kind, fields)
  fields = fields or {}
  fields.rank, fields.failure_kind, fields.age = rank, failure_kind, fields.age or 0
  return from(rank // 2, "failed", fields)
end

local function lost(origin)
  return { kind = "lost", origin = origin, reason = "gone" }
end

local function done(origin, first, second, fields)
  local message = from(origin, "done", fields)
  message.ranks, message.survivors, message.log_errors = { first or {}, second or {} }, message.survivors or {}, {}
  for index, rank in ipairs(message.ranks) do
    rank.rank, rank.pid, rank.code, rank.age = 2 * origin + index - 1, 100, rank.code or 0, rank.age or 0
  end
  return message
end

local function raised(report, fields)
  fields = fields or {}
  fields.code, fields.report, fields.failure_kind = fields.code or 1, report, fields.failure_kind or "error"
  fields.reported_code = fields.code
  return fields
end

local function ended_by_us()
  return { code = 143, signal = 15, was_signalled = true, failure_kind = "signal" }
end

local ENDED = { kind = "ended" }

local function conclude(state, code, cause, lines)
  return { kind = "conclude", result = { state = state, code = code, cause = cause, lines = lines } }
end

local function fail(at, attempt, exit, fields)
  fields = fields or {}
  fields.attempt = attempt
  return { at, failed(0, "exit", { attempt = attempt }), { kind = "end" } }, done(0, exit or { code = 3 }, nil, fields)
end

local LOG, RESULT = { kind = "log", tone = "warning" }, { kind = "result" }

return {
  ABSENT = ABSENT,
  ENDED = ENDED,
  LOG = LOG,
  RESULT = RESULT,
  TICK = TICK,
  conclude = conclude,
  done = done,
  ended_by_us = ended_by_us,
  fail = fail,
  failed = failed,
  from = from,
  join = join,
  lost = lost,
  new = new,
  play = play,
  prepared = prepared,
  raised = raised,
  run = run,
  running = running,
}
