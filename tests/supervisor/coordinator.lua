-- The coordinator's behaviour as tables. A row is a time, an event, and every order that it gives, in sequence; an
-- order need only have the fields that are written here. Time passes only at a row.
local check = require "check"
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

local function surveyed(origin, id, silence, first, second)
  local ranks = { first or { state = "running" }, second or { state = "running" } }
  return from(origin, "surveyed", { id = id, silence = silence, ranks = ranks, awaited = {} })
end

local function waiting_for(rank, waited)
  return { state = "waiting", waiting_in = "barrier()", awaited = { rank }, waited = waited }
end

local ENDED = { kind = "ended" }

local function conclude(state, code, cause, lines)
  return { kind = "conclude", result = { state = state, code = code, cause = cause, lines = lines } }
end

local cases = {}

-- Membership

function cases.a_job_starts_once_all_are_there_and_succeeds_once_all_are_done()
  local layout = { { ranks = 2, host = "n0", node = 0, domain = 0 }, { ranks = 2, host = "n1", node = 1, domain = 1 } }
  play(new(2), {
    { 0, run() },
    { 1, join(1), { kind = "admit", ticket = 1, agent = 1 }, { kind = "prepare", restarts = 0 } },
    { 1, prepared(), { kind = "start", attempt = 1, restarts = 0, layout = layout } },
    { 5, done(1) },
    { 6, done(0), ENDED, conclude("succeeded", 0, ABSENT) },
  })
end

function cases.absent_nodes_are_named_and_then_given_up_on()
  local line = "waiting for nodes 1 and 3 of 4 at tcp://n0:1"
  play(new(4), {
    { 0, run { join_timeout = 20 } },
    { 1, join(2), { kind = "admit" } },
    { 2, TICK, { kind = "log", lines = { line } }, { kind = "waiting", line = line } },
    { 9.9, TICK },
    { 10, TICK, { kind = "log" }, { kind = "waiting" } },
    { 20, TICK, { kind = "conclude", lacks_agents = true, result = { code = 124, cause = { kind = "timeout" } } } },
  })
end

function cases.a_place_is_given_once()
  play(new(3), {
    { 0, join(2), { kind = "admit", agent = 2 } },
    { 0, join(2), { kind = "refuse", refusal = { kind = "duplicate", is_final = true } } },
    { 0, join(0), { kind = "refuse", refusal = { kind = "duplicate", is_final = true } } },
    { 0, join(3), { kind = "refuse", refusal = { kind = "index", is_final = true } } },
    { 0, join(-1), { kind = "admit", agent = 1 } },
    { 0, join(-1), { kind = "refuse", refusal = { kind = "full", is_final = true } } },
    { 0, lost(1) },
    { 0, join(-1), { kind = "admit", agent = 1 } },
  })
end

function cases.a_node_that_may_come_back_is_told_to_try_again()
  play(running(2, { max_restarts = 1 }), { { 1, join(1), { kind = "refuse", refusal = { is_final = false } } } })
  play(running(2), { { 1, join(1), { kind = "refuse", refusal = { is_final = true } } } })
end

function cases.a_node_that_is_lost_while_the_disk_is_readied_is_waited_for()
  play(new(2), {
    { 0, join(1), { kind = "admit" } },
    { 0, run(), { kind = "prepare", restarts = 0 } },
    { 0, lost(1) },
    { 0, prepared() },
    { 1, join(1), { kind = "admit" }, { kind = "prepare", restarts = 0 } },
    { 1, prepared(), { kind = "start", attempt = 1 } },
  })
end

function cases.settings_that_do_not_fit_the_nodes_fail_the_run()
  local message = "launch.stdin is 4, and there are 4 ranks"
  play(
    new(2),
    { { 0, run { stdin = 4 } }, { 0, join(1), { kind = "admit" }, conclude("failed", 1, nil, { message }) } }
  )
end

function cases.followers_are_dismissed_and_given_a_moment_to_go()
  local farewell, dismissed = { kind = "farewell", code = 3 }, { kind = "dismissed" }
  local function joined(size)
    return play(new(size), { { 0, join(1), { kind = "admit" } } })
  end
  play(joined(2), { { 0, { kind = "dismiss", code = 3 }, farewell }, { 1, lost(1), dismissed } })
  play(joined(2), { { 0, { kind = "dismiss", code = 3 }, farewell }, { 2, TICK, dismissed } })
  play(joined(3), {
    { 0, { kind = "dismiss", code = 3, tells_latecomers = true }, farewell },
    { 0, lost(1) },
    { 1, join(2), { kind = "admit" }, farewell },
    { 1, lost(2), dismissed },
  })
end

-- Failures and blame

function cases.a_crash_ends_all_at_once()
  local lines = { "rank 2 on n1 (pid 100) failed: killed by SIGSEGV", "ranks 0, 1 and 3 were ended" }
  play(running(2), {
    { 1, failed(2, "signal"), { kind = "end", attempt = 1, rank = 2, patience = 2 } },
    { 1, done(1, { code = 139, signal = 11, failure_kind = "signal" }, ended_by_us()) },
    { 1, done(0, ended_by_us(), ended_by_us()), ENDED, conclude("failed", 139, { kind = "signal", rank = 2 }, lines) },
  })
end

function cases.a_lua_error_lets_the_others_reach_it_and_the_earliest_is_blamed()
  play(running(2), {
    { 1, failed(0, "error") },
    { 1.01, failed(3, "error", { age = 0.5 }) },
    { 1.06, TICK, { kind = "end", rank = 3 } },
    { 2, done(0, raised "late") },
    { 2, done(1, nil, raised "early"), ENDED, conclude("failed", 1, { kind = "error", rank = 3, message = "early" }) },
  })
end

function cases.a_program_that_only_lost_its_peer_waits_for_the_cause()
  local secondary, own = { code = 1, suspicion = "secondary", age = 1 }, { code = 7, suspicion = "own" }
  play(running(2), {
    { 1, failed(0, "exit", { is_secondary = true }) },
    { 2, failed(3, "exit"), { kind = "end", patience = 2 } },
    { 2, done(0, secondary) },
    { 2, done(1, nil, own), ENDED, conclude("failed", 7, { rank = 3 }) },
  })
  play(running(2), {
    { 1, failed(0, "exit", { is_secondary = true }) },
    { 3.9, TICK },
    { 4, TICK, { kind = "end", rank = 0, patience = 60 } },
  })
end

function cases.a_rank_that_left_while_others_waited_is_blamed()
  play(running(1), {
    { 1, failed(0, "error") },
    {
      1,
      done(0, raised("in any words", { fault = "peer_exited", exited_peer = 1 })),
      ENDED,
      conclude("failed", 1, { kind = "exit", rank = 1 }),
    },
  })
end

function cases.the_words_of_an_error_decide_nothing()
  play(running(1, { max_restarts = 1 }), {
    { 1, failed(0, "error") },
    {
      1,
      done(0, raised "cannot run this: rank 1 has exited, and rank 0 waits"),
      { kind = "ended", result = { cause = { rank = 0 } } },
      { kind = "log" },
      { kind = "result" },
    },
  })
end

function cases.a_lost_node_is_blamed_unless_a_rank_failed_first()
  local cause = { kind = "node", rank = 2, host = "n1", message = "node 1 on n1 was lost: gone" }
  play(running(2), {
    { 1, lost(1), { kind = "end", rank = ABSENT } },
    { 1, failed(0, "error", { age = 0.1 }) },
    { 1, done(0, raised "no peer"), ENDED, conclude("failed", 1, cause) },
  })
  play(running(2), {
    { 1, failed(0, "error") },
    { 1, lost(1), { kind = "end", rank = 0 } },
    { 1, done(0, raised "first"), ENDED, conclude("failed", 1, { rank = 0 }) },
  })
end

function cases.a_node_that_is_lost_after_its_ranks_have_ended_fails_nothing()
  play(running(2), {
    { 1, done(1) },
    { 2, lost(1) },
    { 3, done(0), ENDED, { kind = "conclude", lacks_agents = true, result = { state = "succeeded" } } },
  })
end

function cases.an_agents_own_problem_is_named()
  local problem = from(1, "done", { problem = "no room", ranks = {}, survivors = {}, log_errors = {} })
  play(running(2), {
    { 1, problem, { kind = "end" } },
    { 1, done(0), ENDED, conclude("failed", 1, { kind = "node", message = "node 1 on n1 failed: no room" }) },
  })
end

function cases.a_killed_leader_waits_only_a_moment()
  play(running(2, { max_restarts = 1 }), {
    { 1, from(0, "orphaned") },
    { 1, done(0, ended_by_us()) },
    { 1.21, TICK, ENDED, conclude("stopped", 137) },
  })
end

function cases.when_a_launcher_kills_all_the_one_that_vanished_is_named()
  play(running(4), {
    { 1, from(1, "orphaned") },
    { 1, lost(1), { kind = "end" } },
    { 1, from(0, "orphaned") },
    { 1, lost(2) },
    { 1, done(0), ENDED, conclude("failed", 1, { kind = "node", rank = 4 }) },
  })
  play(running(2), {
    { 1, from(1, "orphaned") },
    { 1, lost(1), { kind = "end" } },
    { 1, from(0, "orphaned") },
    { 1, done(0) },
    { 1.21, TICK, ENDED, conclude("stopped", 137) },
  })
  play(running(2), {
    { 1, from(0, "orphaned") },
    { 1, from(1, "orphaned") },
    { 1, lost(1), { kind = "end" } },
    { 1, done(0) },
    { 1.1, { kind = "vanished", origin = 1, reason = "gone" }, ENDED, conclude("failed", 1, { rank = 2 }) },
  })
end

function cases.an_agent_speaks_only_of_its_own_ranks_and_attempt()
  play(running(2), {
    { 1, from(1, "failed", { rank = 0, age = 0, failure_kind = "exit" }) },
    { 1, from(1, "left", { rank = 4 }) },
    { 1, failed(2, "exit", { attempt = 0 }) },
    { 1, done(1, nil, nil, { attempt = 2 }) },
    { 9, done(0) },
  })
end

function cases.leavings_are_passed_on_together()
  play(running(2), {
    { 1, from(0, "left", { rank = 1 }) },
    { 1.01, from(1, "left", { rank = 2, only_hook = true }) },
    { 1.02, from(1, "left", { rank = 3 }) },
    { 1.06, TICK, { kind = "left", ranks = { 1, 3 }, cut_short = { 2 } } },
  })
end

-- Hangs

function cases.a_time_out_blames_the_rank_that_never_came()
  local timed_out = raised("barrier() timed out", { code = 124, failure_kind = "timeout" })
  play(running(2), {
    { 1, failed(0, "timeout"), { kind = "survey", id = 1, depth = "stacks" } },
    { 1, failed(1, "timeout") },
    { 1, surveyed(0, 1, 0, waiting_for(3), waiting_for(3)) },
    { 1, surveyed(1, 1, 0, waiting_for(3)), { kind = "end", rank = 0 } },
    { 2, done(0, timed_out) },
    { 2, done(1), ENDED, conclude("failed", 124, { kind = "timeout", rank = 3, host = "n1" }) },
  })
end

function cases.a_survey_waits_two_seconds_for_a_node()
  play(running(2), {
    { 1, { kind = "inspect", ticket = 7, depth = "state" }, { kind = "survey", id = 1, depth = "state" } },
    { 1, surveyed(0, 1, 0) },
    {
      3,
      TICK,
      {
        kind = "inspected",
        ticket = 7,
        ranks = { {}, { state = "running" }, { state = "unreachable" }, { rank = 3 } },
      },
    },
  })
end

function cases.a_hang_ends_the_attempt_unless_a_pause_explains_it()
  local hung = { limit = "hang_timeout" }
  play(running(1), {
    { 9, from(0, "hung", hung), { kind = "survey", id = 1, depth = "state" } },
    { 9, from(0, "paused", { is_paused = true }), { kind = "pause" } },
    { 9, surveyed(0, 1, 0, waiting_for(1, 9)) },
    { 10, from(0, "paused", { is_paused = false }), { kind = "pause" } },
    { 19, from(0, "hung", hung), { kind = "survey", id = 2, depth = "state" } },
    { 19, from(0, "hung", hung) },
    { 19, surveyed(0, 2, 0, waiting_for(1, 9)), { kind = "survey", id = 3, depth = "final" } },
    { 19, surveyed(0, 3, 0, waiting_for(1, 9)), { kind = "end" } },
  })
end

function cases.pytorchs_time_out_is_surveyed_even_if_a_peer_has_noticed_it_first()
  play(running(1), {
    { 1, failed(1, "exit", { is_secondary = true }) },
    { 3.9, failed(0, "exit", { is_torch = true }), { kind = "survey", id = 1, depth = "final" } },
    { 4.5, TICK },
    { 4.6, surveyed(0, 1, 0, waiting_for(1, 9)), { kind = "end" } },
  })
end

function cases.a_long_wait_is_warned_of_once()
  local warning = "warning: a collective has waited 1:00, and times out after 600 s"
  play(running(1), {
    { 60, from(0, "overdue") },
    { 60.1, TICK, { kind = "survey", id = 1, depth = "stacks" } },
    {
      60.1,
      surveyed(0, 1, 0, waiting_for(1, 60)),
      { kind = "log", lines = { warning, "rank 1 on n0 never came", "rank 0 waits in barrier()" } },
    },
    { 65, from(0, "overdue") },
    { 65.1, TICK, { kind = "survey", id = 2 } },
    { 65.1, surveyed(0, 2, 0, waiting_for(1, 65)) },
  })
end

function cases.a_stall_needs_every_node_to_be_silent()
  play(running(2, { stall_timeout = 10 }), {
    { 10, TICK, { kind = "survey", id = 1, depth = "state" } },
    { 10, surveyed(0, 1, 10) },
    { 10, surveyed(1, 1, 4) },
    { 15.9, TICK },
    { 16, TICK, { kind = "survey", id = 2, depth = "state" } },
    { 16, surveyed(0, 2, 16) },
    { 16, surveyed(1, 2, 10), { kind = "survey", id = 3, depth = "final" } },
    { 16, surveyed(0, 3, 16) },
    { 16, surveyed(1, 3, 10), { kind = "end" } },
    { 17, done(0) },
    { 17, done(1), ENDED, conclude("failed", 124, { kind = "timeout" }) },
  })
end

function cases.a_node_that_misses_a_survey_is_asked_again()
  play(running(2, { stall_timeout = 10 }), {
    { 10, TICK, { kind = "survey", id = 1 } },
    { 10, surveyed(0, 1, 10) },
    { 12, TICK },
    { 14, TICK, { kind = "survey", id = 2, depth = "state" } },
    { 14, surveyed(0, 2, 14) },
    { 14, surveyed(1, 2, 0) },
  })
end

function cases.while_any_node_is_paused_no_time_counts()
  play(running(2, { stall_timeout = 10 }), {
    { 1, from(1, "paused", { is_paused = true }), { kind = "pause", is_paused = true } },
    { 2, from(0, "paused", { is_paused = true }) },
    { 10, TICK, { kind = "survey", id = 1 } },
    { 10, surveyed(0, 1, 10) },
    { 10, surveyed(1, 1, 10) },
    { 11, from(1, "paused", { is_paused = false }) },
    { 11, done(0), { kind = "pause", is_paused = false } },
    { 12, TICK, { kind = "survey", id = 2 } },
    { 12, surveyed(1, 2, 12) },
    { 20.9, TICK },
    { 21, TICK, { kind = "survey", id = 3, depth = "state" } },
  })
end

-- Stops

function cases.a_stop_is_passed_on_once_and_again_if_it_becomes_urgent()
  play(running(3, { max_restarts = 1 }), {
    { 1, from(1, "stop", { signal = 15 }), { kind = "stop", signal = 15, at_once = ABSENT } },
    { 1, from(0, "stop", { signal = 15 }) },
    { 1, from(2, "stop", { signal = 15, at_once = true }), { kind = "stop", at_once = true } },
    { 1, from(0, "stop", { signal = 2, at_once = true }) },
    { 2, from(1, "kill"), { kind = "kill" } },
    { 2, from(2, "kill") },
    { 3, done(0) },
    { 3, done(1) },
    { 3, done(2), ENDED, conclude("stopped", 143, { kind = "signal" }, { "asked to stop by SIGTERM" }) },
    { 4, run(), conclude("stopped", 143) },
  })
end

function cases.a_rank_that_died_of_the_stop_signal_has_not_failed()
  play(running(1), {
    { 1, failed(1, "signal"), { kind = "end" } },
    { 1, from(0, "stop", { signal = 15 }), { kind = "stop" } },
    { 1, done(0, nil, { code = 143, signal = 15, suspicion = "own" }), ENDED, conclude("stopped", 143) },
  })
end

function cases.a_stop_after_the_last_exit_leaves_the_result()
  local function late()
    return { kind = "stop", origin = 0, signal = 15, is_after_exits = true }
  end
  play(running(2), { { 1, done(1) }, { 1, late() }, { 1, done(0), ENDED, conclude("succeeded", 0) } })
  play(running(2), { { 1, late(), { kind = "stop" } } })
end

function cases.a_followers_stop_ends_the_wait_for_nodes()
  local line = "asked to stop while waiting for node 2 of 3 at tcp://n0:1"
  play(new(3), {
    { 0, { kind = "gather", policy = job.policy(2) } },
    { 0, join(1), { kind = "admit" } },
    { 1, { kind = "stop", origin = 1, signal = 15 }, conclude("stopped", 143, nil, { line }) },
  })
end

-- Restarts

local function fail(at, attempt, exit, fields)
  fields = fields or {}
  fields.attempt = attempt
  return { at, failed(0, "exit", { attempt = attempt }), { kind = "end" } }, done(0, exit or { code = 3 }, nil, fields)
end

local LOG, RESULT = { kind = "log", tone = "warning" }, { kind = "result" }

function cases.restarts_back_off_and_run_out()
  local first, first_done = fail(1, 1)
  local second, second_done = fail(2, 2)
  local third, third_done = fail(3, 3)
  local lines = { "rank 0 on n0 (pid 100) failed: exited with status 3", "restart 1 of 2" }
  play(running(1, { max_restarts = 2 }), {
    first,
    { 1, first_done, ENDED, { kind = "log", lines = lines }, { kind = "result", lines = lines } },
    { 1, TICK, { kind = "prepare", restarts = 1 } },
    { 1, prepared(), { kind = "start", attempt = 2, restarts = 1 } },
    second,
    { 2, second_done, ENDED, LOG, RESULT },
    { 2.19, TICK },
    { 2.21, TICK, { kind = "prepare", restarts = 2 } },
    { 2.21, prepared(), { kind = "start", attempt = 3 } },
    third,
    { 3, third_done, ENDED, conclude("failed", 3) },
    { 4, run(), { kind = "prepare", restarts = 0 } },
    { 4, prepared(), { kind = "start", attempt = 4, restarts = 0 } },
  })
end

function cases.what_cannot_get_better_is_not_restarted()
  local failure, its_done = fail(1, 1, { code = 127, is_permanent = true })
  play(running(1, { max_restarts = 1 }), { failure, { 1, its_done, ENDED, conclude("failed", 127) } })
end

function cases.a_stop_during_the_back_off_ends_the_run()
  local failure, its_done = fail(1, 1)
  local second, second_done = fail(2, 2)
  play(running(1, { max_restarts = 2 }), {
    failure,
    { 1, its_done, ENDED, LOG, RESULT },
    { 1, TICK, { kind = "prepare" } },
    { 1, prepared(), { kind = "start" } },
    second,
    { 2, second_done, ENDED, LOG, RESULT },
    { 2.05, { kind = "stop", origin = 0, signal = 2 }, conclude("stopped", 130) },
    { 9, TICK },
  })
end

function cases.a_restart_waits_for_a_rank_that_could_not_be_killed()
  local function with_survivor()
    local failure, its_done = fail(1, 1, nil, { survivors = { { pid = 9, rank = 1 } } })
    return play(running(1, { max_restarts = 1 }), { failure, { 1, its_done, ENDED, LOG, RESULT }, { 2, TICK } })
  end
  play(with_survivor(), { { 20, { kind = "idle", origin = 0 }, { kind = "prepare", restarts = 1 } } })
  play(with_survivor(), { { 31.9, TICK }, { 32, TICK, conclude("failed", 3, { rank = 0 }) } })
end

-- Job hooks

local function request(origin, action)
  return from(origin, "request", { action = action, reason = "why" })
end

function cases.ranks_start_and_the_stall_is_timed_only_once_all_have_prepared()
  play(running(2, { stall_timeout = 10 }, { prepares = true }), {
    { 1, from(0, "ready") },
    { 50, { kind = "inspect", ticket = 1, depth = "state" }, { kind = "inspected" } },
    { 99, from(1, "ready"), { kind = "go" } },
    { 108, TICK },
    { 109, TICK, { kind = "survey" } },
  })
  play(running(2, nil, { prepares = true }), {
    { 1, from(0, "ready") },
    { 2, request(1, "fail"), { kind = "end" } },
    { 2, from(1, "ready") },
  })
end

function cases.the_result_waits_for_the_hooks_lines()
  play(running(1, nil, { reads_lines = true }), {
    { 1, done(0), { kind = "drain", attempt = 1, grace = 30 } },
    { 2, request(0, "fail") },
    { 2, { kind = "drained", attempt = 1 }, ENDED, conclude("failed", 1, { kind = "hook" }, { "node 0 (n0): why" }) },
  })
end

function cases.an_early_success_stops_only_its_attempt()
  play(running(2), {
    { 1, request(0, "succeed"), { kind = "stop", only_attempt = true } },
    {
      1,
      from(1, "stop", { signal = 15, only_attempt = true, at_once = true }),
      { kind = "stop", only_attempt = true },
    },
    { 2, done(0, ended_by_us()) },
    { 2, done(1), ENDED, { kind = "conclude", result = { state = "succeeded", reason = "why" } } },
    { 3, run(), { kind = "prepare" } },
  })
end

function cases.a_failure_after_an_early_success_counts_but_ends_the_run()
  local failure, its_done = fail(1, 1)
  play(running(1, { max_restarts = 1 }, { decides = true }), {
    { 1, request(0, "succeed"), { kind = "stop" } },
    failure,
    { 1, its_done, ENDED, conclude("failed", 3) },
  })
end

function cases.on_failure_is_asked_unless_a_stop_comes_first()
  local function consulting()
    local failure, its_done = fail(1, 1)
    return play(running(1, nil, { decides = true }), { failure, { 1, its_done, ENDED, { kind = "consult" } } })
  end
  play(consulting(), { { 2, { kind = "consulted" }, conclude("failed", 3) } })
  play(
    consulting(),
    { { 2, { kind = "consulted", decision = "restart" }, LOG, RESULT }, { 3, TICK, { kind = "prepare" } } }
  )
  play(consulting(), {
    { 2, request(1, "fail") },
    { 2, { kind = "consulted", decision = "restart" }, LOG, RESULT },
  })
  play(consulting(), {
    { 2, request(0, "fail") },
    { 2, request(0, "succeed") },
    { 2, { kind = "consulted", decision = "restart" }, conclude("failed", 3) },
  })
  play(consulting(), {
    { 2, { kind = "stop", origin = 0, signal = 15 }, conclude("failed", 3) },
    { 3, { kind = "consulted", decision = "restart" } },
  })
end

-- Programs

function cases.programs_stop_at_the_first_call_that_nobody_has_answered()
  play(running(3), {
    { 1, from(1, "stop", { signal = 15, calls = 7 }), { kind = "stop" } },
    { 1, from(0, "stop", { signal = 15, calls = 9 }) },
    { 1, done(2), { kind = "stop_at", call = 10 } },
  })
end

function cases.a_gather_needs_every_rank()
  local function gives(rank, to_all)
    return from(0, "contribution", { rank = rank, text = "t" .. rank, to_all = to_all })
  end
  local refused = { kind = "gathered", problem = "rank 1 has exited, and every rank must make this call" }
  play(running(1), {
    { 1, gives(1, false) },
    { 1, gives(0, false), { kind = "collected", texts = { "t0", "t1" } }, { kind = "gathered", texts = ABSENT } },
    { 1, gives(0, true) },
    { 1, gives(1, true), { kind = "gathered", texts = { "t0", "t1" } } },
    { 1, gives(0, true) },
    { 1, from(0, "left", { rank = 1 }), refused },
    { 1, gives(0, true), refused },
  })
end

return check.job(cases)
