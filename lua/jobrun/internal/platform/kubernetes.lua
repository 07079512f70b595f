-- What a pod knows of its job, and where it leaves its last words.
local address = require "jobrun.internal.platform.address"
local fs = require "jobrun.internal.base.fs"
local supervisor = require "jobrun.internal.c.supervisor"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local kubernetes = {}

local TERMINATION_LOG, LONGEST_TERMINATION_LOG = "/dev/termination-log", 4096
local MASTER_PORT, RENDEZVOUS_PORT = 29500, 29400

---@return integer|string|nil
local function ranks_per_pod()
  local written = os.getenv("PET_NPROC_PER_NODE") or ""
  local count = math.tointeger(tonumber(written:match("^%d+$")))
  if count and count >= 1 and count <= supervisor.max_ranks then
    return count
  elseif written ~= "" and written ~= "auto" and written ~= "cpu" and written ~= "gpu" then
    user_error.raise("PET_NPROC_PER_NODE=%s: expected a number of ranks, auto, gpu or cpu", text.quote(written))
  end
  return written ~= "" and written or nil
end

---@param found jobrun.Attachment Of a PyTorchJob or a TrainJob.
function kubernetes.describe_kubeflow(found)
  local get = os.getenv
  local host, port = address.split(get "PET_RDZV_ENDPOINT" or "")
  if host then
    port = port or RENDEZVOUS_PORT
  else
    host = get "PET_MASTER_ADDR" or get "MASTER_ADDR"
    port = math.tointeger(tonumber(get "PET_MASTER_PORT" or get "MASTER_PORT")) or MASTER_PORT
  end
  found.master, found.ranks = host and { host = host, port = port }, ranks_per_pod()
  -- A PyTorchJob sets these too, and was always known by them.
  if get "RANK" then
    found.name = "env"
  end
end

---An indexed Job calls its pods NAME-INDEX, and a headless Service puts those names under its own.
---@param index integer This pod's.
---@return string? host
function kubernetes.first_pod(index)
  local own = system.host():match("^[^.]*")
  local job = own:match(("^(.+)%%-%d$"):format(index))
  for name in (fs.read("/etc/hosts") or ""):gmatch("%S+") do
    if job and name:sub(1, #own + 1) == own .. "." then
      return job .. "-0" .. name:sub(#own + 1)
    end
  end
  return job and job .. "-0"
end

---Kubernetes makes the file, and shows it as the pod's reason.
---@param messages string[][] The latest last. Of one that is too long, the beginning is kept.
function kubernetes.write_termination_log(messages)
  local file <close> = fs.kind(TERMINATION_LOG) == "file" and io.open(TERMINATION_LOG, "w") or nil
  local content = ""
  for index = file and #messages or 0, 1, -1 do
    local message, room = table.concat(messages[index], "\n"), LONGEST_TERMINATION_LOG - #content - 1
    if #message > room then
      content = (room > 0 and message:sub(1, room):gsub("[\xC0-\xFF][\x80-\xBF]*$", "") .. "\n" or "") .. content
      break
    end
    content = message .. "\n" .. content
  end
  if file then
    file:write(content)
  end
end

return kubernetes
