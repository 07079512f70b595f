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

---@param dir string
---@param reason? string
local function warn_if(dir, reason)
  if reason then
    io.stderr:write(("jobrun: warning: cannot read %s/metrics.jsonl: %s\n"):format(dir, reason))
  end
end

---@param dir string
---@return file*?
local function open(dir)
  local file
  local kind, reason = fs.look(dir .. "/metrics.jsonl")
  if kind == "file" then
    file, reason = fs.open(dir .. "/metrics.jsonl", "rb")
  end
  warn_if(dir, reason)
  return file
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
local function telling_records(block)
  local found, is_enough = {}, true
  for _, start in ipairs(jansson.last_of_each_shape(block)) do
    local line = block:match("^[^\n]*", start)
    local record = record_of(line)
    if record then
      table.insert(found, { record = record, start = start })
    elseif line:find("^%s*{.*}%s*$") then
      is_enough = false
    end
  end
  if not is_enough then
    found = {}
    for start, line in block:gmatch("()([^\n]+)") do
      local record = record_of(line)
      if record then
        table.insert(found, { record = record, start = start })
      end
    end
  end
  return found
end

---The last value of each metric.
---@param dir string
---@return string[] names
---@return table<string, jobrun.Node> values
function metrics.last(dir)
  local names, values = {}, {}
  local file <close> = open(dir)
  while file do
    local block, reason = file:read(BLOCK_BYTES)
    if not block then
      warn_if(dir, reason)
      break
    end
    local rest, problem = file:read("L")
    warn_if(dir, problem)
    local starts = {}
    for _, last in ipairs(telling_records(block .. (rest or ""))) do
      for _, name in ipairs(last.record.keys) do
        if not values[name] then
          table.insert(names, name)
        end
        if last.start > (starts[name] or 0) then
          values[name], starts[name] = last.record.fields[name], last.start
        end
      end
    end
  end
  return names, values
end

---One metric's finite values by step. A long file is sampled, and steps that a restart repeats count once.
---@param dir string
---@param name string
---@return {step: number, value: number}[]
function metrics.series(dir, name)
  local points = {}
  local file <close> = open(dir)
  if not file then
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
      local fields = (record_of(line) or {}).fields or {}
      local step, value = (fields.step or {}).value, (fields[name] or {}).value
      step = type(step) == "number" and step or #points + 1
      if type(value) == "number" then
        while points[#points] and points[#points].step >= step do
          points[#points] = nil
        end
        points[#points + 1] = { step = step, value = value }
      end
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
