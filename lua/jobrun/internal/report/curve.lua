-- A metric's course, drawn with characters.
local curve = {}

local ROWS, COLUMNS = 8, 60

---@param points {step: number, value: number}[]
---@return (number|false)[] means Of equal spans of steps.
local function columns_of(points)
  local first, span = points[1].step, math.max(points[#points].step - points[1].step, 1)
  local sums, counts, width = {}, {}, math.min(COLUMNS, #points)
  for _, point in ipairs(points) do
    local column = math.max(1, math.min(width, math.floor((point.step - first) / span * (width - 1) + 0.5) + 1))
    sums[column], counts[column] = (sums[column] or 0) + point.value, (counts[column] or 0) + 1
  end
  for column = 1, width do
    sums[column] = counts[column] and sums[column] / counts[column] or false
  end
  return sums
end

---@param name string
---@param points {step: number, value: number}[] At least two, all finite.
---@return string
function curve.draw(name, points)
  local means, low, high = columns_of(points), math.huge, -math.huge
  for _, mean in ipairs(means) do
    if mean then
      low, high = math.min(low, mean), math.max(high, mean)
    end
  end
  local function row_of(mean)
    local height = high > low and (mean - low) / (high - low) or 0
    return (height * (ROWS - 1) + 0.5) // 1
  end
  local lines = { name }
  for row = ROWS - 1, 0, -1 do
    local cells = {}
    for column, mean in ipairs(means) do
      if mean and row_of(mean) == row then
        cells[column] = "*"
      else
        cells[column] = " "
      end
    end
    local label = ""
    if row == 0 then
      label = ("%.4g"):format(low)
    elseif row == ROWS - 1 then
      label = ("%.4g"):format(high)
    end
    lines[#lines + 1] = ("%10s |%s"):format(label, table.concat(cells)):gsub(" +$", "")
  end
  lines[#lines + 1] = ("%10s +%s\n%12s%s\n"):format(
    "",
    ("-"):rep(#means),
    "",
    ("steps %s to %s"):format(points[1].step, points[#points].step)
  )
  return table.concat(lines, "\n")
end

local BARS = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" }
local ASCII_BARS = { "_", ".", "-", "~", "^" }

---@param value number
---@return boolean
local function is_finite(value)
  return math.abs(value * 1.0) < math.huge
end

---One character for each point, from its lowest value to its highest. "!" is one that isn't finite.
---@param points jobrun.Point[]
---@param is_ascii boolean
---@return string
function curve.in_a_line(points, is_ascii)
  local bars, low, high = is_ascii and ASCII_BARS or BARS, math.huge, -math.huge
  -- Halved, so that no difference overflows.
  for _, point in ipairs(points) do
    if is_finite(point.value) then
      low, high = math.min(low, point.value / 2), math.max(high, point.value / 2)
    end
  end
  local cells = {}
  for index, point in ipairs(points) do
    if is_finite(point.value) then
      local height = high > low and (point.value / 2 - low) / (high - low) or 0
      cells[index] = bars[math.floor(height * (#bars - 1) + 0.5) + 1]
    else
      cells[index] = "!"
    end
  end
  return table.concat(cells)
end

return curve
