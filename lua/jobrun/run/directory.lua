-- The run directory and the files that the supervisor keeps in it. docs/runs.md has their formats.
local fs = require "jobrun.base.fs"
local json_writer = require "jobrun.data.json_writer"
local plain = require "jobrun.data.plain"
local refusal = require "jobrun.base.refusal"
local system = require "jobrun.native.system"
local yaml_writer = require "jobrun.data.yaml_writer"

local directory = {}

local FORMAT = 1
local STATUS_KEYS = {
  "format",
  "state",
  "exit_code",
  "attempts",
  "cause",
  "name",
  "config",
  "dir",
  "seed",
  "world_size",
  "host",
  "pid",
  "started",
  "ended",
  "seconds",
}
local METRICS_TAIL_BYTES = 1024 * 1024

---@class jobrun.Cause
---@field rank? integer
---@field host string
---@field pid? integer
---@field message string

---@class jobrun.Status
---@field format? integer
---@field state "running"|"succeeded"|"failed"|"stopped"
---@field exit_code? integer
---@field attempts integer
---@field cause? jobrun.Cause
---@field name string
---@field config string
---@field dir string
---@field seed integer
---@field world_size integer
---@field host string
---@field pid integer The supervisor's.
---@field started string
---@field ended? string
---@field seconds? number

local TAKEN = "%s already holds a run; give another --dir, or remove it"

---@param dir string
function directory.check_free(dir)
  if fs.kind(dir .. "/status.json", true) then
    refusal.raise(TAKEN, dir)
  elseif fs.kind(dir .. "/config.yaml", true) then
    refusal.raise("%s already holds a config.yaml, which a run would replace; give another --dir", dir)
  end
end

---Of two jobs that want one directory, exactly one gets it.
---@param run jobrun.Run
---@return string dir Its real path.
function directory.create(run)
  local made, reason = fs.make_folders(run.dir)
  local code
  if made then
    made, reason, code = system.create_exclusively(run.dir .. "/config.yaml")
  end
  if code == system.EEXIST then
    refusal.raise(TAKEN, run.dir)
  elseif made then
    made, reason = fs.replace(
      run.dir .. "/config.yaml",
      ("# jobrun run, format %d\n"):format(FORMAT) .. yaml_writer.encode(run.tree)
    )
    if made and run.tree.fields.command then
      made, reason = fs.replace(run.dir .. "/config.json", json_writer.encode(plain.from_node(run.tree), "  ") .. "\n")
    end
    if not made then
      os.remove(run.dir .. "/config.yaml")
    end
  end
  if not made then
    refusal.raise("cannot make the run directory %s: %s; choose another with --dir", run.dir, reason)
  end
  return fs.absolute(run.dir)
end

---@param status jobrun.Status
---@return string? problem
function directory.write_status(status)
  status.format = FORMAT
  local _, reason =
    fs.replace(status.dir .. "/status.json", json_writer.encode(plain.ordered(STATUS_KEYS, status), "  ") .. "\n")
  return reason and ("cannot write %s/status.json: %s"):format(status.dir, reason)
end

---@param content string
---@return jobrun.Node?
local function parse_object(content)
  local node = refusal.catch(require("jobrun.data.json_reader").read, content, { name = "", layer = 0, is_data = true })
  return node and node.keys and node or nil
end

---@param dir string
---@return jobrun.Status?
function directory.read_status(dir)
  local node = parse_object(fs.read(dir .. "/status.json") or "")
  return node and plain.from_node(node)
end

---The last value of each metric, from the end of metrics.jsonl. Other programs may write there too, so
---a line that is no object is passed over.
---@param dir string
---@return string[] names
---@return table<string, jobrun.Node> values
function directory.last_metrics(dir)
  local names, values = {}, {}
  local file <close> = fs.kind(dir .. "/metrics.jsonl") == "file" and fs.open(dir .. "/metrics.jsonl", "rb") or nil
  if not file then
    return names, values
  end
  file:seek("set", math.max(0, (file:seek("end") or 0) - METRICS_TAIL_BYTES))
  for line in file:lines() do
    local record = parse_object(line)
    for _, name in ipairs(record and record.keys or {}) do
      names[#names + 1] = not values[name] and name or nil
      values[name] = record and record.fields[name]
    end
  end
  return names, values
end

return directory
