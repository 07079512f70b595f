-- The compiled kernels. That takes seconds, so they are kept in the user's cache, and one rank compiles for all.
local cuda = require "jobrun.internal.c.cuda"
local fs = require "jobrun.internal.base.fs"
local net = require "jobrun.internal.c.net"
local system = require "jobrun.internal.c.system"
local user_error = require "jobrun.internal.base.user_error"

-- A file is this, a digest of the image, and the image.
local FORMAT = "jobrun kernels 1\n"
local DIGEST_BYTES = 32
local SECONDS_TO_WAIT, SECONDS_BETWEEN_LOOKS = 30, 0.02

---@param target string
---@param version string
---@return string
local function path_for(target, version)
  local base = (os.getenv("XDG_CACHE_HOME") or ""):match("^/.*") or fs.expand_home("~/.cache")
  local digest = ("%016x%016x"):format((">i8i8"):unpack(net.sign("", cuda.sources())))
  return ("%s/jobrun/kernels-%s-nvrtc%s-%s"):format(base, target, version, digest)
end

---@param path string
---@return string? image Unless the file is missing or damaged, or others could have written it.
local function read(path)
  local content = (system.info(path) or {}).is_private and fs.read(path) or ""
  local image = content:sub(#FORMAT + DIGEST_BYTES + 1)
  return content == FORMAT .. net.sign("", image) .. image and image or nil
end

---Without a cache that can be written or locked, each rank compiles for itself.
---@param path string
---@return integer? lock
local function wait_for_turn(path)
  user_error.catch(fs.make_folders, (fs.split(path)))
  local deadline = system.clock() + SECONDS_TO_WAIT
  local lock = system.lock(path .. ".lock")
  while lock == false and system.clock() < deadline do
    net.wait(-1, SECONDS_BETWEEN_LOOKS)
    lock = system.lock(path .. ".lock")
  end
  return math.tointeger(lock)
end

---@param target string As in "sm_90".
---@param version string NVRTC's.
---@return string? image
---@return string? problem
return function(target, version)
  local path = path_for(target, version)
  local image, problem = read(path), nil
  if image then
    return image
  end
  local lock = wait_for_turn(path)
  image = read(path)
  if not image then
    image, problem = cuda.compile(target)
    if image then
      fs.replace(path, FORMAT .. net.sign("", image) .. image, true)
    end
  end
  if lock then
    net.close(lock)
  end
  return image, problem
end
