-- The file that this process runs, which may have been deleted or replaced since.
local user_error = require "jobrun.internal.base.user_error"

local this_binary = {}

local HEADER_BYTES = 4096

---@return file*
local function open()
  local file, reason = io.open("/proc/self/exe", "rb")
  return file or user_error.raise("cannot read jobrun's own binary: %s", reason)
end

---@param most? integer
---@return string
function this_binary.read(most)
  local file <close> = open()
  return file:read(most or "a")
end

---@return integer
function this_binary.size()
  local file <close> = open()
  return (file:seek("end"))
end

---@return string id The linker's hash of its code, which stripping leaves alone.
function this_binary.id()
  local header = this_binary.read(HEADER_BYTES)
  local length, start = header:match(("I4"):pack(4) .. "(....)" .. ("I4"):pack(3) .. "GNU\0()")
  if not length then
    user_error.raise "this jobrun has no build id; link it with --build-id"
  end
  local bytes = header:sub(start, start + ("I4"):unpack(length) - 1)
  return (("%02x"):rep(#bytes):format(bytes:byte(1, -1)))
end

return this_binary
