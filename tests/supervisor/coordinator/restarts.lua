-- The coordinator on restarts. tests/support/coordinator_rows.lua says how to read a row.
local check = require "check"
local rows = require "coordinator_rows"

local ENDED = rows.ENDED
local LOG = rows.LOG
local RESULT = rows.RESULT
local TICK = rows.TICK
local conclude = rows.conclude
local fail = rows.fail
local play = rows.play
local prepared = rows.prepared
local run = rows.run
local running = rows.running

local cases = {}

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

return check.job(cases)
