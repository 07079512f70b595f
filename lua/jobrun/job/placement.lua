-- Works out from a job's settings how many ranks it has, and where its run directory goes.
local fs = require "jobrun.base.fs"
local settings = require "jobrun.job.settings"
local spelling = require "jobrun.base.spelling"
local supervisor = require "jobrun.native.supervisor"
local system = require "jobrun.native.system"
local text = require "jobrun.base.text"
local tree = require "jobrun.data.tree"

local placement = {}

local LONGEST_FOLDER_NAME = 200

---@param ranks_per_node integer|string
---@return integer? count
---@return string? problem
function placement.local_ranks(ranks_per_node)
  if ranks_per_node == "gpu" then
    return nil, "this build has no GPU support; give a number of ranks, or cpu"
  elseif ranks_per_node == "cpu" then
    return math.min(system.cores(), supervisor.max_ranks)
  end
  return ranks_per_node == "auto" and 1 or ranks_per_node --[[@as integer]]
end

---@param resolver jobrun.Resolver
---@return integer? size
---@return string? problem
function placement.world_size(resolver)
  local nodes, per_node = resolver:get("launch.nodes"), resolver:get("launch.ranks_per_node")
  if not (nodes and per_node) then
    return nil
  elseif nodes.value > 1 and type(per_node.value) == "string" then
    return nil, "${run:world_size} isn't known before the nodes meet; set launch.ranks_per_node to a number"
  end
  local count, problem = placement.local_ranks(per_node.value)
  return count and count * nodes.value, problem
end

---One component of a path, whatever the name has in it.
---@param name string
---@return string
local function folder_name(name)
  if #name > LONGEST_FOLDER_NAME then
    name = name:sub(1, LONGEST_FOLDER_NAME):gsub("[\xC0-\xFF][\x80-\xBF]*$", "")
  end
  return (name:gsub("[%c/]", "_"):gsub("^%.%.?$", "_"))
end

---@class jobrun.Naming
---@field stamp string Names a new folder.
---@field shared_name? string In place of `name`, where that differs among a sweep's runs.
---@field label? string A run's folder within a sweep's.

---@param resolver jobrun.Resolver
---@param naming jobrun.Naming
---@return string? dir Absolute.
function placement.run_dir(resolver, naming)
  local given = resolver:get("launch.dir")
  local dir = given and not tree.is_absent(given) and fs.expand_home(given.value) or nil
  if given and not dir then
    local name = naming.shared_name or (resolver:get("name") or {}).value
    dir = name and ("runs/%s/%s"):format(folder_name(name), naming.stamp)
  end
  return dir and fs.absolute(naming.label and fs.join(dir, naming.label) or dir) or nil
end

---@param launch? jobrun.Node With its own template expanded, if it is one.
---@param problems jobrun.Problems
function placement.check_keys(launch, problems)
  local known, is_known = {}, {}
  for index, setting in ipairs(settings.launch) do
    known[index], is_known[setting.key] = setting.key, true
  end
  for _, key in ipairs(launch and launch.keys or {}) do
    if launch and not is_known[key] then
      local hint = spelling.hint(key, known)
      problems:add_at(
        launch.fields[key],
        "launch." .. key,
        "no such setting" .. (hint ~= "" and hint or "; `jobrun --help` lists them")
      )
    end
  end
end

---Settings that are valid alone, and that can't run together or can't run here.
---@param launch jobrun.Node Resolved.
---@param problems jobrun.Problems
---@return integer ranks On this node.
function placement.check_runnable(launch, problems)
  local function refuse_if(is_wrong, key, message)
    if is_wrong then
      problems:add_at(launch.fields[key], "launch." .. key, message)
    end
  end
  local function value(key)
    return launch.fields[key].value
  end
  local ranks, problem = placement.local_ranks(value("ranks_per_node"))
  refuse_if(problem, "ranks_per_node", problem)
  refuse_if(
    ranks and value("stdin") >= ranks,
    "stdin",
    ("there is no rank %d among %s"):format(value("stdin"), text.count(ranks or 0, "rank"))
  )
  refuse_if(
    value("node_rank") >= value("nodes"),
    "node_rank",
    ("expected less than launch.nodes, which is %d"):format(value("nodes"))
  )
  refuse_if(value("nodes") > 1, "nodes", "this version runs a job on one machine only")
  refuse_if(value("device") == "cuda", "device", "this build has no GPU support; use cpu")
  refuse_if(
    value("backend") == "nccl" or value("backend") == "mpi",
    "backend",
    "this build has only the builtin back end"
  )
  return ranks or 1
end

return placement
