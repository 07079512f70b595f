-- The coordinator on stops. tests/support/coordinator_rows.lua says how to read a row.
local check = require "check"
local job = require "simulated_job"
local rows = require "coordinator_rows"

local ABSENT = rows.ABSENT
local ENDED = rows.ENDED
local conclude = rows.conclude
local done = rows.done
local failed = rows.failed
local from = rows.from
local join = rows.join
local new = rows.new
local play = rows.play
local run = rows.run
local running = rows.running

local cases = {}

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

return check.job(cases)
