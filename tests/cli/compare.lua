local check = require "check"
local curve = require "jobrun.internal.report.curve"
local fitting = require "jobrun.internal.report.fitting"
local ranking = require "jobrun.internal.rundir.ranking"

local cases = {}

local function line_of(...)
  local points = {}
  for step, value in ipairs { ... } do
    points[step] = { step = step, value = value }
  end
  return curve.in_a_line(points, true)
end

function cases.a_curve_takes_any_numbers()
  check.equal(line_of(), "")
  check.equal(line_of(3, 3), "__")
  check.equal(line_of(-1e308, 0, 1e308), "_-^")
  check.equal(line_of(math.mininteger, math.maxinteger), "_^")
  check.equal(line_of(0 / 0, 1, math.huge, 2, -math.huge), "!_!^!")
end

function cases.many_ties_keep_their_order_in_both_directions()
  local runs = {}
  for place = 1, 200 do
    runs[place] = { place = place, metrics = { values = { m = { value = place % 2 } } } }
  end
  for direction, first in pairs { min = 2, max = 1 } do
    local ranked = ranking.sorted(runs, { metric = "m", direction = direction })
    for index = 1, 100 do
      check.equal(ranked[index].place, first + 2 * (index - 1))
    end
  end
end

function cases.cells_are_cut_by_characters_before_a_column_goes()
  local columns = {
    { cells = { "a", ("é"):rep(50) }, need = 1 },
    { cells = { "b", "2222" }, need = 3 },
    { cells = { "c", "3333" }, need = 2 },
  }
  local function row(room)
    local lines, missing = fitting.lay_out(columns, room)
    return { lines:match "\n(.*)\n", table.unpack(missing) }
  end
  local short = ("é"):rep(10) .. "..." .. ("é"):rep(10)
  check.equal(row(62), { ("é"):rep(50) .. "  2222  3333" })
  check.equal(row(35), { short .. "  2222  3333" })
  check.equal(row(34), { short .. "  3333", "b" })
  check.equal(row(1), { short, "b", "c" })
end

return check.job(cases)
