-- Reads IDX files, the format of MNIST and its kin, gzipped or not.
local call_options = require "jobrun.internal.base.call_options"
local tensor = require "jobrun.tensor"

local idx = {}

local UNSIGNED_BYTES = 0x08

---@param path string
---@return jobrun.Tensor? data uint8, in the shape that the file gives.
---@return string? message
function idx.read(path, ...)
  call_options.refuse_spare("idx.read", ...)
  local bytes, problem = tensor.from_gzip(path)
  if not bytes then
    return nil, problem
  end
  local length = bytes:numel()
  local header = bytes:rows(1, math.min(length, 4 + 4 * 8)):tobytes()
  local dims = header:byte(4) or 0
  if header:sub(1, 3) ~= string.char(0, 0, UNSIGNED_BYTES) or dims < 1 or #header < 4 + 4 * dims then
    return nil, path .. " is not an IDX file of bytes"
  end
  local shape, count = {}, 1.0
  for dim = 1, dims do
    shape[dim] = (">I4"):unpack(header, 1 + 4 * dim)
    count = count * shape[dim]
  end
  local held = length - 4 - 4 * dims
  if count ~= held then
    return nil, ("%s is damaged: its header promises %.0f bytes, and it holds %d"):format(path, count, held)
  end
  return bytes:rows(5 + 4 * dims, held):view(shape)
end

return idx
