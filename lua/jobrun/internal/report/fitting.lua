-- Fits a table into a terminal: long cells are cut, and then the columns that are least needed are left out.
local text = require "jobrun.internal.base.text"

local fitting = {}

local GAP = 2
-- Tried in turn. The last still holds any number, and a run's default name.
local CELL_LIMITS = { math.maxinteger, 60, 40, 30, 23 }

---@class jobrun.TextColumn
---@field cells string[] UTF-8, the title first.
---@field need integer A lower one is kept first.

---Paths and dotted keys differ at either end, so the middle goes.
---@param cell string
---@param limit integer
---@return string
local function cut(cell, limit)
  if #cell <= limit or utf8.len(cell) <= limit then
    return cell
  end
  local head = (limit - 3) // 2
  return cell:sub(1, utf8.offset(cell, head + 1) - 1) .. "..." .. cell:sub(utf8.offset(cell, head + 3 - limit))
end

---@param column jobrun.TextColumn
---@return integer
local function width_of(column)
  local width = 0
  for _, cell in ipairs(column.cells) do
    width = math.max(width, utf8.len(cell) or #cell)
  end
  return width
end

---@param columns jobrun.TextColumn[]
---@param room integer
---@return table<jobrun.TextColumn, boolean> is_left_out
---@return integer limit For a cell.
local function choose(columns, room)
  local by_need, places, widths = {}, {}, {}
  for place, column in ipairs(columns) do
    by_need[place], places[column], widths[column] = column, place, width_of(column)
  end
  table.sort(by_need, function(a, b)
    if a.need == b.need then
      return places[a] < places[b]
    end
    return a.need < b.need
  end)
  local is_left_out
  for _, limit in ipairs(CELL_LIMITS) do
    local used = -GAP
    is_left_out = {}
    for index, column in ipairs(by_need) do
      used = used + GAP + math.min(widths[column], limit)
      is_left_out[column] = index > 1 and used > room or nil
    end
    if used <= room then
      return is_left_out, limit
    end
  end
  return is_left_out, CELL_LIMITS[#CELL_LIMITS]
end

---@param columns jobrun.TextColumn[]
---@param room? integer The terminal's width. Without one, nothing is cut.
---@return string table
---@return string[] missing The titles of the columns that are left out.
function fitting.lay_out(columns, room)
  local is_left_out, limit = {}, math.maxinteger
  if room then
    is_left_out, limit = choose(columns, room)
  end
  local rows, missing = {}, {}
  for _, column in ipairs(columns) do
    if is_left_out[column] then
      table.insert(missing, column.cells[1])
    else
      for index, cell in ipairs(column.cells) do
        rows[index] = rows[index] or {}
        table.insert(rows[index], cut(cell, limit))
      end
    end
  end
  return text.columns(rows), missing
end

return fitting
