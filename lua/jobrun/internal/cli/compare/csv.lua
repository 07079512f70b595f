-- A comparison as CSV, in which a spreadsheet takes numbers as numbers and text as text.
local columns_of = require "jobrun.internal.cli.compare.columns"
local json_writer = require "jobrun.internal.data.json_writer"
local metrics = require "jobrun.internal.rundir.metrics"
local plain = require "jobrun.internal.data.plain"
local printable = require "jobrun.internal.report.printable"
local scalar = require "jobrun.internal.data.scalar"
local tree = require "jobrun.internal.data.tree"

local OWN_TITLES = { "dir", "state", "seconds" }
-- The full-width = + - and @, which some spreadsheets take for the plain ones.
local WIDE_SIGNS = "^%s*\xEF\xBC[\x9D\x8B\x8D\xA0]"

---@param value string
---@return boolean is_so It would become a formula, a number, a date or a boolean, or would lose its apostrophe.
local function would_be_converted(value)
  local lower = value:lower()
  return value:find("^%s*[=+@'-]") ~= nil
    or value:find("^[\t\r\n]") ~= nil
    or value:find(WIDE_SIGNS) ~= nil
    or lower:find("^[ $(.]*%d[%d .,:/e%%)+-]*$") ~= nil
    or lower == "true"
    or lower == "false"
end

---@param value string
---@return string
local function quoted(value)
  value = value:gsub("[^\t\n]+", printable)
  -- In some countries a spreadsheet splits at semicolons.
  if value:find('[,;"\t\n]') or value:find("^ ") or value:find(" $") then
    return '"' .. value:gsub('"', '""') .. '"'
  end
  return value
end

---@param value string
---@return string
local function text_cell(value)
  return quoted(would_be_converted(value) and "'" .. value or value)
end

---It stays a path that leads to the run.
---@param dir string
---@return string
local function dir_cell(dir)
  return quoted(would_be_converted(dir) and "./" .. dir or dir)
end

---@param number number
---@return string
local function number_cell(number)
  -- No spreadsheet has that number, and its sign would start a formula.
  return number == -math.huge and "'-inf" or scalar.format_number(number)
end

---@param node? jobrun.Node
---@return string
local function cell(node)
  local number = metrics.number(node)
  if not node or tree.is_absent(node) then
    return ""
  elseif number then
    return number_cell(number)
  elseif type(node.value) == "string" then
    return text_cell(node.value)
  end
  return quoted(json_writer.encode(plain.from_node(node)))
end

---@param comparison jobrun.Comparison
---@return string
return function(comparison)
  local columns, titles = columns_of(comparison, OWN_TITLES), { table.unpack(OWN_TITLES) }
  for _, column in ipairs(columns) do
    table.insert(titles, text_cell(column.title))
  end
  local lines = { table.concat(titles, ",") }
  for _, run in ipairs(comparison.runs) do
    local cells = { dir_cell(run.dir), text_cell(run.status.state), "" }
    if type(run.status.seconds) == "number" then
      cells[3] = number_cell(run.status.seconds)
    end
    for _, column in ipairs(columns) do
      table.insert(cells, cell(column.values[run]))
    end
    table.insert(lines, table.concat(cells, ","))
  end
  return table.concat(lines, "\n") .. "\n"
end
