-- Reads metrics.jsonl. Other programs may write there too, so a line that is no object is passed over.
local fs = require "jobrun.base.fs"
local json_reader = require "jobrun.data.json_reader"
local refusal = require "jobrun.base.refusal"

local metrics = {}

local TAIL_BYTES = 1024 * 1024
local SAMPLES, SAMPLE_BYTES = 500, 2048

---@param dir string
---@return file*?
local function open(dir)
  return fs.kind(dir .. "/metrics.jsonl") == "file" and fs.open(dir .. "/metrics.jsonl", "rb") or nil
end

---@param line string
---@return jobrun.Node?
local function parse(line)
  return (refusal.catch(json_reader.read, line, { name = "", layer = 0, is_data = true }))
end

---Python writes these bare, and a loss that has diverged must not go unseen.
---@param before string
---@param word string
---@return string
local function quote_float(before, word)
  return before .. (({ NaN = '"nan"', Infinity = '"inf"', ["-Infinity"] = '"-inf"' })[word] or word)
end

---@param content? string
---@param visit fun(record: jobrun.Node)
local function each_record(content, visit)
  for line in (content or ""):gmatch("[^\n]+") do
    local node = parse(line) or parse((line:gsub("([:,%[]%s*)(%-?[NI]%a+)", quote_float)))
    if node and node.keys then
      visit(node)
    end
  end
end

---The last value of each metric, from the end of the file.
---@param dir string
---@return string[] names
---@return table<string, jobrun.Node> values
function metrics.last(dir)
  local names, values = {}, {}
  local file <close> = open(dir)
  each_record(
    file and file:seek("set", math.max(0, (file:seek("end") or 0) - TAIL_BYTES)) and file:read("a"),
    function(record)
      for _, name in ipairs(record.keys) do
        names[#names + 1] = not values[name] and name or nil
        values[name] = record.fields[name]
      end
    end
  )
  return names, values
end

---One metric's finite values by step. A long file is sampled, and steps that a restart repeats count once.
---@param dir string
---@param name string
---@return {step: number, value: number}[]
function metrics.series(dir, name)
  local points = {}
  local file <close> = open(dir)
  local size = file and file:seek("end") or 0
  local is_long = size > SAMPLES * SAMPLE_BYTES
  for sample = 0, is_long and SAMPLES or 0 do
    local content = file
      and file:seek("set", is_long and (size - SAMPLE_BYTES) * sample // SAMPLES or 0)
      and file:read(is_long and SAMPLE_BYTES or size)
    each_record(content, function(record)
      local step, value = (record.fields.step or {}).value, (record.fields[name] or {}).value
      step = type(step) == "number" and step or #points + 1
      while type(value) == "number" and points[#points] and points[#points].step >= step do
        points[#points] = nil
      end
      points[#points + 1] = type(value) == "number" and { step = step, value = value } or nil
    end)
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
  return require("jobrun.base.text").excerpt(
    type(node.value) == "string" and node.value or require("jobrun.data.yaml_writer").inline(node),
    40
  )
end

return metrics
