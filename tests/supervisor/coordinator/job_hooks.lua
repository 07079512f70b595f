-- The coordinator on job hooks. tests/support/coordinator_rows.lua says how to read a row.
local check = require "check"
local rows = require "coordinator_rows"

local ENDED = rows.ENDED
local LOG = rows.LOG
local RESULT = rows.RESULT
local TICK = rows.TICK
local conclude = rows.conclude
local done = rows.done
local ended_by_us = rows.ended_by_us
local fail = rows.fail
local from = rows.from
local play = rows.play
local run = rows.run
local running = rows.running

local cases = {}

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

return check.job(cases)
