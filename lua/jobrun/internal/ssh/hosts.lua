-- Finds out whether a job is for other hosts. This machine may lack its GPUs and libraries, so nothing else is planned.
local lazy = require "jobrun.internal.base.lazy"
local ssh_node = require "jobrun.internal.platform.ssh_node"

local description = lazy "jobrun.internal.config.description"
local dispatcher = lazy "jobrun.internal.ssh.dispatcher"
local resumption = lazy "jobrun.internal.plan.resumption"
local stored_description = lazy "jobrun.internal.rundir.stored_description"
local target = lazy "jobrun.internal.ssh.target"
local tree = lazy "jobrun.internal.data.tree"
local user_error = lazy "jobrun.internal.base.user_error"
local yaml_reader = lazy "jobrun.internal.data.yaml_reader"

local hosts = {}

local KEYS = { launch = true, ["launch.hosts"] = true, ["launch.hostfile"] = true }

---A quick look, which spares other jobs the rest.
---@param root jobrun.Node
---@param overrides jobrun.Override[]
---@return boolean
local function may_name_hosts(root, overrides)
  for _, override in ipairs(overrides) do
    if KEYS[override.otherwise or override.key] then
      return true
    end
  end
  local launch = root.fields.launch
  return launch ~= nil and (not launch.fields or (launch.fields.hosts or launch.fields.hostfile) ~= nil)
end

---@param found? jobrun.SshTarget|false
---@return (fun(): integer)? dispatch As in jobrun.Plan.
local function dispatch_to(found)
  if not found then
    return nil
  end
  return function()
    return dispatcher.run(found)
  end
end

---@param job jobrun.Description
---@return (fun(): integer)? dispatch
function hosts.dispatch_for(job)
  return dispatch_to(not ssh_node.place and may_name_hosts(job.merged, job.overrides) and target.of(job))
end

---The run may be only on its hosts' disks; if it is damaged, they say so.
---@param request jobrun.Request Of a resume.
---@param dir string
---@param unstarted? jobrun.StoredRun With the next, what a sweep's file has of it.
---@param origin? jobrun.Origin
---@return (fun(): integer)? dispatch
function hosts.dispatch_for_stored(request, dir, unstarted, origin)
  if ssh_node.place then
    return nil
  end
  local source = { name = dir, layer = 1 }
  local root = user_error.catch(stored_description.read, dir)
    or unstarted and user_error.catch(yaml_reader.read, unstarted.config_yaml, source, function() end)
  local is_partial = not (root and root.keys)
  if is_partial then
    root = tree.map { source = source }
  end
  if not may_name_hosts(assert(root), request.overrides) then
    return nil
  end
  local status = user_error.catch(resumption.find_status, dir) or origin
  local files = status and user_error.catch(resumption.read_files, status, {})
  local found = target.of(description.read(setmetatable({ root = root }, { __index = request })), files)
  if found then
    found.is_partial = is_partial
  end
  return dispatch_to(found)
end

return hosts
