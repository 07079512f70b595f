-- The coordinator on hangs and stalls. tests/support/coordinator_rows.lua says how to read a row.
local check = require "check"
local rows = require "coordinator_rows"

local ENDED = rows.ENDED
local TICK = rows.TICK
local conclude = rows.conclude
local done = rows.done
local failed = rows.failed
local from = rows.from
local play = rows.play
local raised = rows.raised
local running = rows.running

local cases = {}

local function surveyed(origin, id, silence, first, second)
  local ranks = { first or { state = "running" }, second or { state = "running" } }
  return from(origin, "surveyed", { id = id, silence = silence, ranks = ranks, awaited = {} })
end

local function waiting_for(rank, waited)
  return { state = "waiting", waiting_in = "barrier()", awaited = { rank }, waited = waited }
end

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

return check.job(cases)
