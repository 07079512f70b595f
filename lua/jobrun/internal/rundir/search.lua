-- Finds the runs in folders, each by its own status.json, and reads how they stand.
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local liveness = require "jobrun.internal.rundir.liveness"
local metrics = require "jobrun.internal.rundir.metrics"
local system = require "jobrun.internal.c.system"
local user_error = require "jobrun.internal.base.user_error"

local stored_description = lazy "jobrun.internal.rundir.stored_description"

local search = {}

---@class jobrun.FoundRun
---@field dir string As the search came to it.
---@field status jobrun.Status
---@field metrics jobrun.LastMetrics

---@class jobrun.RunSearch
---@field runs jobrun.FoundRun[]
---@field visited table<string, boolean> By real path.
---@field links {path: string, holder: string}[] Followed last, so that a run goes by its own name.
---@field warn fun(message: string)

---@param dir string
---@return jobrun.Status? status Nil for a folder that is no run.
local function read_status(dir)
  local kind = fs.exists(dir .. "/status.json")
  if kind == "file" then
    return (liveness.status_of(dir))
  elseif kind then
    user_error.raise("%s/status.json is not a regular file", dir)
  elseif fs.kind(dir .. "/config.yaml") == "file" and stored_description.origin(dir) then
    user_error.raise("%s/status.json is missing; `jobrun resume` goes on with the run, and writes a new one", dir)
  end
  return nil
end

---@param self jobrun.RunSearch
---@param dir string
---@param real string Its path without links.
local function visit(self, dir, real)
  if self.visited[real] then
    return
  end
  self.visited[real] = true
  local status, problem = user_error.catch(read_status, dir)
  if status then
    return table.insert(self.runs, { dir = dir, status = status, metrics = metrics.read(dir) })
  end
  local names, reason = fs.list(dir)
  if not names then
    return self.warn(("left out: cannot read %s: %s"):format(dir, reason))
  elseif problem then
    self.warn("left out: " .. problem)
  end
  table.sort(names)
  for _, name in ipairs(names) do
    if not name:find("^%.") then
      local path = fs.join(dir, name)
      local kind, why = fs.look(path, true)
      if kind == "folder" then
        visit(self, path, fs.join(real, name))
      elseif kind == "other" then
        table.insert(self.links, { path = path, holder = real })
      elseif kind == nil then
        self.warn(("left out: cannot look at %s: %s"):format(path, why))
      end
    end
  end
end

---A link to a folder above itself would bring in all that is around the folder that was asked for.
---@param self jobrun.RunSearch
---@param link {path: string, holder: string}
local function follow(self, link)
  local kind, reason = fs.kind(link.path)
  local real = kind == "folder" and system.real_path(link.path)
  if not kind then
    self.warn(("left out: cannot follow the link %s: %s"):format(link.path, reason))
  elseif real and link.holder:find(fs.join(real, ""), 1, true) ~= 1 then
    visit(self, link.path, real)
  end
end

---@param paths string[] Runs, or folders with runs at any depth. Other files are passed over.
---@param warn fun(message: string) Is told of each run that may be missing.
---@return jobrun.FoundRun[] runs Each once: in the order of the paths, and by name within a folder.
function search.runs(paths, warn)
  ---@type jobrun.RunSearch
  local self = { runs = {}, visited = {}, links = {}, warn = warn }
  for _, path in ipairs(paths) do
    if fs.kind(path) == "folder" then
      visit(self, path:match("^(.*[^/])/*$") or "/", fs.absolute(path))
    end
  end
  -- The list grows meanwhile.
  for _, link in ipairs(self.links) do
    follow(self, link)
  end
  return self.runs
end

return search
