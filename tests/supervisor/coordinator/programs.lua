-- The coordinator on programs' collective calls. tests/support/coordinator_rows.lua says how to read a row.
local check = require "check"
local rows = require "coordinator_rows"

local ABSENT = rows.ABSENT
local done = rows.done
local from = rows.from
local play = rows.play
local running = rows.running

local cases = {}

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
