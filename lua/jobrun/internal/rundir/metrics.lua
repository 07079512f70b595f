-- Reads metrics.jsonl. Other programs may write there too, so a line that is no object is passed over.
local fs = require "jobrun.internal.base.fs"
local jansson = require "jobrun.internal.c.json"
local json_reader = require "jobrun.internal.data.json_reader"
local lazy = require "jobrun.internal.base.lazy"
local plain = require "jobrun.internal.data.plain"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local yaml_writer = lazy "jobrun.internal.data.yaml_writer"

local metrics = {}

local BLOCK_BYTES = 1024 * 1024
local SAMPLES, SAMPLE_BYTES = 500, 2048
local LONGEST_SEARCH = 256 * 1024

---@alias jobrun.Point {step: number, value: number}

---@param dir string
---@param reason? string
---@return string? problem
local function cannot_read(dir, reason)
  return reason and ("cannot read %s/metrics.jsonl: %s"):format(dir, reason)
end

---@param problem? string
local function warn_if(problem)
  if problem then
    io.stderr:write("jobrun: warning: " .. problem .. "\n")
  end
end

---@param dir string
---@return file*?
---@return string? problem
local function open(dir)
  local file
  local kind, reason = fs.look(dir .. "/metrics.jsonl")
  if kind == "file" then
    file, reason = fs.open(dir .. "/metrics.jsonl", "rb")
  elseif kind then
    reason = "it is not a regular file"
  end
  return file, cannot_read(dir, reason)
end

---@param line string
---@return jobrun.Node?
local function parse(line)
  return (user_error.catch(json_reader.read, line, { name = "", layer = 0, is_data = true }))
end

---Python writes these bare, and a loss that has diverged must not go unseen.
---@param before string
---@param word string
---@return string
local function quote_float(before, word)
  return before .. (({ NaN = '"nan"', Infinity = '"inf"', ["-Infinity"] = '"-inf"' })[word] or word)
end

---@param line string
---@return jobrun.Node? record
local function record_of(line)
  local node = parse(line)
  if not node then
    local quoted = line:gsub("([:,%[]%s*)(%-?[NI]%a+)", quote_float)
    node = parse(text.escape_stray_bytes(quoted, "\\\\"))
  end
  if node and node.keys then
    return node
  end
  return nil
end

local FLOATS = { nan = 0 / 0, inf = math.huge, ["-inf"] = -math.huge }

---@param value any
---@return any
local function with_floats(value)
  if type(value) == "table" then
    for key, item in pairs(value) do
      value[key] = with_floats(item)
    end
  end
  return FLOATS[value] or value
end

---@param line string
---@return table<string, any>? values With numbers where the file has the names of those that JSON lacks.
function metrics.values_of(line)
  local record = record_of(line)
  return record and with_floats(plain.from_node(record))
end

---Lines that differ only in their numbers have the same names, so the last of them is enough, if it is sound.
---@param block string Whole lines.
---@return {record: jobrun.Node, start: integer}[]
---@return integer? damage Where the last line starts that begins as an object and is none.
local function telling_records(block)
  local found, is_enough, damage = {}, true, nil
  ---@return boolean is_sound
  local function take(line, start)
    local record = record_of(line)
    if record then
      table.insert(found, { record = record, start = start })
    elseif line:find("^%s*[{%z]") then
      damage = math.max(damage or 0, start)
    end
    return record ~= nil
  end
  for _, start in ipairs(jansson.last_of_each_shape(block)) do
    local line = block:match("^[^\n]*", start)
    if not take(line, start) and line:find("^%s*{.*}%s*$") then
      is_enough = false
    end
  end
  if not is_enough then
    found = {}
    for start, line in block:gmatch("()([^\n]+)") do
      take(line, start)
    end
  end
  return found, damage
end

---@class jobrun.LastMetrics
---@field names string[]
---@field values table<string, jobrun.Node>
---@field starts table<string, integer> Where in the file the line of each value starts.
---@field damage? integer The same, for the last line that is damaged or cut short.
---@field problem? string Why the file wasn't read to its end.

---@param last jobrun.LastMetrics It is brought up to date.
---@param block string Whole lines.
---@param offset integer Of the block.
local function take_block(last, block, offset)
  local found, damage = telling_records(block)
  for _, line in ipairs(found) do
    local start = offset + line.start
    for _, name in ipairs(line.record.keys) do
      if not last.values[name] then
        table.insert(last.names, name)
      end
      if start > (last.starts[name] or 0) then
        last.values[name], last.starts[name] = line.record.fields[name], start
      end
    end
  end
  if damage then
    last.damage = offset + damage
  end
end

---The last value of each metric, and what may be wrong with it. It prints nothing.
---@param dir string
---@return jobrun.LastMetrics
function metrics.read(dir)
  local file <close>, problem = open(dir)
  local last = { names = {}, values = {}, starts = {}, problem = problem }
  if not file then
    return last
  end
  local offset = 0
  repeat
    local block, reason = file:read(BLOCK_BYTES)
    local is_last = not block or #block < BLOCK_BYTES
    if not is_last then
      local rest
      rest, reason = file:read("L")
      block = block .. (rest or "")
    end
    if block then
      take_block(last, block, offset)
      offset = offset + #block
    end
    last.problem = cannot_read(dir, reason)
  until is_last or reason
  return last
end

---For a file that is growing. Each call takes the whole lines that are new, or at most the last block of them.
---@param dir string
---@return fun(): jobrun.LastMetrics
function metrics.follow(dir)
  local last, offset = { names = {}, values = {}, starts = {} }, 0
  return function()
    local file <close> = open(dir)
    local size = file and file:seek("end")
    if not (file and size) then
      return last
    elseif size < offset then
      last, offset = { names = {}, values = {}, starts = {} }, 0
    end
    local from = math.max(offset, size - BLOCK_BYTES)
    local block = file:seek("set", from) and file:read(size - from)
    local lines = block and block:match("^.*\n")
    if lines then
      take_block(last, lines, from)
      offset = from + #lines
    end
    return last
  end
end

---The last value of each metric.
---@param dir string
---@return string[] names
---@return table<string, jobrun.Node> values
function metrics.last(dir)
  local last = metrics.read(dir)
  warn_if(last.problem)
  return last.names, last.values
end

---@param node? jobrun.Node
---@return number? value Also where the file has the name of one that JSON lacks.
function metrics.number(node)
  local value = node and node.value
  if type(value) == "number" then
    return value
  end
  return FLOATS[value]
end

---Steps that a restart repeats count once.
---@param points jobrun.Point[]
---@param record jobrun.Node
---@param value number
local function add_point(points, record, value)
  local step = (record.fields.step or {}).value
  if type(step) ~= "number" then
    step = #points + 1
  end
  while points[#points] and points[#points].step >= step do
    points[#points] = nil
  end
  points[#points + 1] = { step = step, value = value }
end

---One metric's finite values by step. A long file is sampled.
---@param dir string
---@param name string
---@return jobrun.Point[]
function metrics.series(dir, name)
  local points = {}
  local file <close>, problem = open(dir)
  if not file then
    warn_if(problem)
    return points
  end
  local size = file:seek("end") or 0
  local last_sample, length = 0, size
  if size > SAMPLES * SAMPLE_BYTES then
    last_sample, length = SAMPLES, SAMPLE_BYTES
  end
  for sample = 0, last_sample do
    local content = file:seek("set", (size - length) * sample // SAMPLES) and file:read(length)
    for line in (content or ""):gmatch("[^\n]+") do
      local record = record_of(line)
      local value = record and (record.fields[name] or {}).value
      if record and type(value) == "number" then
        add_point(points, record, value)
      end
    end
  end
  return points
end

---@param lines string
---@param at integer
---@return string line
---@return integer after
local function line_around(lines, at)
  local start, after = lines:sub(1, at):match "^.*\n()" or 1, lines:find("\n", at, true) or #lines + 1
  return lines:sub(start, after - 1), after
end

---The first line with a number for the metric, of those that start in a part of the file.
---@param file file*
---@param name string
---@param from integer
---@param to integer
---@return jobrun.Node? record
local function first_between(file, name, from, to)
  -- Writers differ in what they escape, so only the plain start of the name is searched for.
  local sign = '"' .. name:match("^[%w_ ./-]*")
  local at = math.max(from - 1, 0)
  file:seek("set", at)
  if from > 0 then
    at = at + #(file:read("L") or "")
  end
  while at < to do
    local lines = file:read(math.min(SAMPLE_BYTES, to - at - 1))
    if not lines then
      return nil
    end
    lines = lines .. (file:read("L") or "")
    local found = lines:find(sign, 1, true)
    while found do
      local line, after = line_around(lines, found)
      local record = record_of(line)
      if record and metrics.number(record.fields[name]) then
        return record
      end
      found = lines:find(sign, after, true)
    end
    at = at + #lines
  end
  return nil
end

---A few of a metric's values, finite or not, from its first to its last. It costs little however long the file is.
---@param dir string
---@param name string
---@param last jobrun.LastMetrics
---@param most integer
---@return jobrun.Point[]
function metrics.outline(dir, name, last, most)
  local points, final = {}, last.starts[name]
  local file <close> = final and open(dir) or nil
  if not file then
    return points
  end
  local length = final - 1
  for part = 0, most - 1 do
    local from, to = length * part // (most - 1), length * (part + 1) // (most - 1)
    if from == length then
      to = final
    end
    local record = first_between(file, name, from, math.min(to, from + LONGEST_SEARCH))
    if record then
      add_point(points, record, assert(metrics.number(record.fields[name])))
    end
  end
  return points
end

---@param node? jobrun.Node
---@return string
function metrics.text(node)
  if not node then
    return "-"
  elseif math.type(node.value) == "float" then
    return ("%.6g"):format(node.value)
  end
  return text.excerpt(type(node.value) == "string" and node.value or yaml_writer.inline(node), 40)
end

return metrics
