local check = require "check"
local hang = require "jobrun.internal.report.hang"
local torch_errors = require "jobrun.internal.report.torch_errors"
local torch_waits = require "jobrun.internal.report.torch_waits"

local cases = {}

---@param groups table<string, table> By name: its size, and then the rank's calls. A pending one ends in "...".
local function facts(groups, backend)
  local made = { sizes = {}, groups = {}, has_joined = true, waited = 0 }
  for name, group in pairs(groups) do
    local calls = {}
    for number = 1, #group - 1 do
      local text, dots = group[number + 1]:match "^(.-)(%.*)$"
      calls[number] = { number = number, time = (group.times or {})[number] or 0, text = text, is_pending = dots ~= "" }
    end
    table.insert(made.sizes, { name = name, size = group[1] })
    table.insert(made.groups, { name = name, backend = backend or "nccl", calls = calls })
  end
  return made
end

local function resolved(all)
  local ranks = {}
  for index, torch in ipairs(all) do
    ranks[index] = { rank = index - 1, host = "n", state = "running", torch = torch }
  end
  return { ranks = ranks, mismatch = torch_waits.resolve(ranks) }
end

function cases.a_rank_that_says_nothing_is_a_suspect_only_of_a_group_that_lacks_members()
  local states = resolved { facts { a = { 2, "f()..." } }, facts { a = { 2 } }, {}, facts { b = { 2, "f()..." } } }
  check.equal(states.ranks[1].awaited, { 1 })
  check.equal(states.ranks[4].awaited, { 2 })
  check.equal(states.ranks[4].waiting_in, "f() of group b")
  check.equal(states.ranks[3].kept_others_waiting, nil)
end

function cases.a_rank_that_has_gone_on_from_another_call_is_a_mismatch()
  local same = { w = { 3, "f(4)..." } }
  local lines, culprit = hang.explain(resolved { facts(same), facts(same), facts { w = { 3, "f(8)", "g()..." } } })
  check.equal(lines[1], "the calls differ at collective 1: rank 2 called f(8); ranks 0 and 1 called f(4)")
  check.equal(culprit.rank, 2)
end

function cases.groups_that_are_entered_in_different_orders_wait_for_each_other()
  local lines, culprit =
    hang.explain(resolved { facts { a = { 2, "f()..." }, b = { 2 } }, facts { a = { 2 }, b = { 2, "g()..." } } })
  check.equal(lines, { "rank 0 waits in f(), for rank 1", "rank 1 waits in g(), for rank 0" })
  check.equal(culprit, nil)
end

function cases.each_back_end_counts_for_itself()
  check.equal(resolved({ facts({ w = { 2, "f()" } }, "gloo"), facts { w = { 2, "g()..." } } }).mismatch, nil)
end

function cases.the_last_to_come_is_charged_with_the_others_waits()
  local all = {}
  for index, times in ipairs { { 0, 10 }, { 3, 10 }, { 1, 10.5 } } do
    all[index] = facts { w = { 3, "f()", "f()", times = times } }
  end
  local ranks = resolved(all).ranks
  for index, seconds in ipairs { 0, 5, 1 } do
    assert(ranks[index].kept_others_waiting == seconds)
  end
end

function cases.the_lists_of_awaited_ranks_grow_with_the_ranks_and_not_their_square()
  local all, listed = {}, 0
  for index = 1, 1000 do
    all[index] = facts { w = { 1000, index % 2 == 0 and "f()..." or nil } }
  end
  local states = resolved(all)
  for _, state in ipairs(states.ranks) do
    listed = listed + #(state.awaited or {})
  end
  assert(listed < 5000 and #states.ranks[2].awaited == 500)
end

function cases.only_the_last_error_counts_as_pytorchs()
  local timed_out =
    "Traceback (most recent call last):\n  x\nRuntimeError: Timed out waiting 5ms for recv operation to complete\n"
  check.equal(select(2, torch_errors.cause(timed_out)), true)
  check.equal(torch_errors.cause(timed_out .. "Traceback (most recent call last):\n  y\nValueError\n"), nil)
end

return check.job(cases)
