-- What a rank stores in the run directory: results and metrics. A failure is returned as its message.
local fs = require "jobrun.internal.base.fs"
local json_writer = require "jobrun.internal.data.json_writer"
local lazy = require "jobrun.internal.base.lazy"
local plain = require "jobrun.internal.data.plain"
local system = require "jobrun.internal.c.system"

local stored_description = lazy "jobrun.internal.rundir.stored_description"
local tensor = lazy "jobrun.tensor"
local tensorboard = lazy "jobrun.internal.rank.tensorboard"

local results = {}

---@param list any
---@return string? items Their JSON, one a line, without the brackets.
---@return string? problem
local function encode_items(list)
  local length
  if type(list) == "table" then
    length = next(list) == nil and 0 or plain.layout(list)
  end
  if type(length) ~= "number" then
    return nil,
      ("expected a list of results, found %s"):format(
        type(list) == "table" and "a table with other keys than 1 to n" or type(list)
      )
  end
  local lines = {}
  for index = 1, length do
    local ok, line = pcall(json_writer.encode, list[index])
    if not ok then
      return nil, ("item %d: %s"):format(index, line)
    end
    lines[index] = line
  end
  return table.concat(lines, ",\n")
end

---@param path string
---@param items string
---@return string? problem
local function write_list(path, items)
  local done, reason = fs.make_folders((fs.split(path)))
  if done then
    done, reason = fs.replace(path, items == "" and "[]\n" or "[\n" .. items .. "\n]\n")
  end
  if not done then
    return ("cannot write %s: %s"):format(path, reason)
  end
  return nil
end

---Rank 0 gets the parts from the ranks and not from their files, so they need no common disk.
---@param comm jobrun.Comm
---@param items string
---@return string? joined On rank 0.
local function join_parts(comm, items)
  local lengths = comm:allgather_value(#items)
  if comm.rank > 0 then
    comm:send(tensor.from_bytes(items, "uint8"), 0)
    return nil
  end
  local parts = {}
  if items ~= "" then
    parts[1] = items
  end
  for peer = 1, comm.size - 1 do
    local part = comm:recv(tensor.zeros({ lengths[peer + 1] }, "uint8"), peer):tobytes()
    if part ~= "" then
      parts[#parts + 1] = part
    end
  end
  return table.concat(parts, ",\n")
end

---@param stem string
---@return boolean
local function is_jobruns_own(stem)
  local folder, name = fs.split(stem)
  return name == "status" and stored_description.origin(folder)
end

---@param comm jobrun.Comm
---@param list any
---@param stem string The path without ".json".
---@return string? problem
function results.save(comm, list, stem)
  local items, problem = encode_items(list)
  if is_jobruns_own(stem) then
    return ("%s.json is the run directory's own file; give another name"):format(stem)
  end
  problem = problem or write_list(("%s_rank_%d.json"):format(stem, comm.rank), items or "")
  if problem then
    return problem
  end
  local joined = join_parts(comm, items or "")
  problem = joined and write_list(stem .. ".json", joined)
  if not problem then
    comm:barrier()
  end
  return problem
end

---@type string?
local events_path

---@param dir string
---@param step integer
---@param metrics table<string, any>
---@return string? problem
---@return string? line
function results.log_metrics(dir, step, metrics)
  local record = plain.ordered({ "step" }, { step = step })
  for name, value in pairs(metrics) do
    if type(name) ~= "string" then
      return "expected values by name, as in { loss = 0.5 }"
    elseif name == "step" and value ~= step then
      return "`step` is the first argument, and no metric's name"
    end
    record[name] = value
  end
  local ok, line = pcall(json_writer.encode, record)
  if not ok then
    return line
  end
  local now = system.time()
  local events = tensorboard.scalars(now, step, metrics)
  if not events_path then
    events = tensorboard.first_record(now) .. events
    events_path = ("%s/events.out.tfevents.%d.%s.%d.0"):format(dir, now // 1, system.host(), system.pid())
  end
  local _, reason = fs.append(dir .. "/metrics.jsonl", line .. "\n")
  if not reason then
    _, reason = fs.append(events_path, events)
  end
  if reason then
    return ("cannot write in %s: %s"):format(dir, reason)
  end
  return nil, line
end

return results
