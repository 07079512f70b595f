-- One checkpoint file: nested tables of tensors and plain data. docs/checkpoints.md has the formats.
local call_options = require "jobrun.internal.base.call_options"
local drafts = require "jobrun.internal.base.drafts"
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local process = require "jobrun.internal.c.process"
local raw = require "jobrun.internal.c.raw"
local system = require "jobrun.internal.c.system"
local user_error = require "jobrun.internal.base.user_error"

local safetensors = lazy "jobrun.internal.checkpoint.safetensors"
local open_source = lazy "jobrun.internal.checkpoint.source"
local torch = lazy "jobrun.internal.checkpoint.torch"

---@class jobrun.Checkpoint
local checkpoint = {}

---@param path any
local function check_path(path)
  if type(path) ~= "string" or path == "" or path:find("\0", 1, true) then
    error("expected a checkpoint's path, found " .. tostring(path), 3)
  end
end

---Equal for processes that can see each other in /proc. Under `hidepid`, those are one user's.
---@return string|false tag False without /proc.
local function read_peer_tag()
  local boot, namespace = fs.read("/proc/sys/kernel/random/boot_id"), system.read_link("/proc/self/ns/pid")
  if not (boot and namespace) then
    return false
  end
  return ("%s-%s-%d"):format(boot:match("^%x*"), namespace:match("%d+"), process.user())
end

---@type string|false|nil
local peer_tag

---@type table<string, boolean>
local swept = {}

---Removes the drafts of this user's processes on this machine that are gone. One that can't be removed does no harm.
---@param folder string
local function sweep_once(folder)
  if swept[folder] or not peer_tag then
    return
  end
  swept[folder] = true
  for _, name in ipairs(system.list(folder) or {}) do
    local tag, pid = (drafts.writer_of(name) or ""):match("^(.+)%-(%d+)$")
    if tag == peer_tag and fs.look("/proc/" .. pid) == false then
      os.remove(fs.join(folder, name))
    end
  end
end

---@param path string
---@param pieces jobrun.Tensor[]
---@return boolean? done
---@return string? reason
local function write_pieces(path, pieces)
  if peer_tag == nil then
    peer_tag = read_peer_tag()
  end
  local folder = fs.split(path)
  local draft = drafts.path_for(path, ("%s-%d"):format(peer_tag or "unknown", system.pid()))
  local done, reason = fs.make_folders(folder)
  if done then
    sweep_once(folder)
    done, reason = raw.write(draft, pieces)
  end
  if done then
    done, reason = os.rename(draft, path)
  end
  if not done then
    os.remove(draft)
    return nil, reason
  end
  return system.sync(folder)
end

---The file is whole and on the disk when this returns; if it raises, any earlier one is whole too.
---@param path string
---@param state table
function checkpoint.write(path, state, ...)
  check_path(path)
  call_options.refuse_spare("checkpoint.write", ...)
  local pieces, problem = user_error.catch(safetensors.encode, state)
  if pieces then
    problem = select(2, write_pieces(path, pieces))
  end
  if problem then
    error(("cannot write %s: %s"):format(path, problem), 2)
  end
end

---@param head string The file's first bytes.
---@return string
local function what_it_is_instead(head)
  if head == "" then
    return "it is empty"
  elseif head:find("^version https://git%-lfs") then
    return "it is a pointer of Git LFS; run `git lfs pull`"
  elseif head:find("^%s*<") then
    return "it is a web page; download it again"
  elseif head:find("^\x1f\x8b") then
    return "it is gzipped; unpack it"
  elseif head:sub(258, 262) == "ustar" then
    return "it is a real tar archive; unpack it, or save it again with PyTorch"
  end
  return "it is neither safetensors nor a file of torch.save"
end

---@param bytes jobrun.Tensor A whole file.
---@return any state Refuses what is no checkpoint.
function checkpoint.decode(bytes)
  local source = open_source(bytes)
  local head = source:text(0, math.min(source.size, 512))
  if head:sub(9, 9) == "{" and head:sub(5, 8) == "\0\0\0\0" then
    return safetensors.decode(source)
  elseif head:find("^PK\3\4") then
    return torch.from_zip(source)
  elseif head:find("^\x80[\2-\5]") then
    return torch.from_legacy(source)
  end
  user_error.raise("%s", what_it_is_instead(head))
end

---Reads safetensors or a file of torch.save, told apart by content. Nothing in the file runs.
---@param path string
---@return any state Its tensors are on the CPU.
function checkpoint.read(path, ...)
  check_path(path)
  call_options.refuse_spare("checkpoint.read", ...)
  local state
  local bytes, problem = raw.open(path)
  if bytes then
    state, problem = user_error.catch(checkpoint.decode, bytes)
  end
  if problem then
    error(("cannot read %s: %s"):format(path, problem), 2)
  end
  return state
end

return checkpoint
