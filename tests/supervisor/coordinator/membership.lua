-- The coordinator on who may join, and when a job starts. tests/support/coordinator_rows.lua says how to read a row.
local check = require "check"
local rows = require "coordinator_rows"

local ABSENT = rows.ABSENT
local ENDED = rows.ENDED
local TICK = rows.TICK
local conclude = rows.conclude
local done = rows.done
local join = rows.join
local lost = rows.lost
local new = rows.new
local play = rows.play
local prepared = rows.prepared
local run = rows.run
local running = rows.running

local cases = {}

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

return check.job(cases)
