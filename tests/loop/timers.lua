local check = require "check"
local subscribers = require "jobrun.internal.loop.subscribers"
local timers = require "jobrun.internal.loop.timers"

local cases = {}

function cases.timers_run_by_time_and_then_in_the_order_of_adding()
  math.randomseed(1)
  local queue, ran, expected = timers.new(), {}, {}
  for number = 1, 500 do
    local at = math.random(40)
    local timer = queue:add(at, function()
      table.insert(ran, at * 1000 + number)
    end)
    if number % 7 == 0 then
      timer:cancel()
    elseif at <= 30 then
      table.insert(expected, at * 1000 + number)
    end
  end
  table.sort(expected)
  check.equal({ queue:run_due(0), queue:run_due(30), queue:next_at() }, { false, true, 31 })
  check.equal(ran, expected)
end

function cases.a_subscriber_may_leave_or_come_during_an_event()
  local all, heard, second = subscribers.new(), {}, nil
  local function note(name)
    return function()
      table.insert(heard, name)
    end
  end
  local first = all:add("a", function()
    second:cancel()
    all:add("a", note "third")
  end)
  second = all:add("a", note "second")
  all:add("b", note "other")
  all:publish { kind = "a" }
  first:cancel()
  all:publish { kind = "a" }
  check.equal(heard, { "third" })
end

return check.job(cases)
