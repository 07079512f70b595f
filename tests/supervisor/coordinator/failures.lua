-- The coordinator on failures and blame. tests/support/coordinator_rows.lua says how to read a row.
local check = require "check"
local rows = require "coordinator_rows"

local ABSENT = rows.ABSENT
local ENDED = rows.ENDED
local TICK = rows.TICK
local conclude = rows.conclude
local done = rows.done
local ended_by_us = rows.ended_by_us
local failed = rows.failed
local from = rows.from
local lost = rows.lost
local play = rows.play
local raised = rows.raised
local running = rows.running

local cases = {}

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

return check.job(cases)
