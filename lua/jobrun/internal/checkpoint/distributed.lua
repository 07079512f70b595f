-- Reads a folder of torch.distributed.checkpoint. Its `.metadata` is a pickle that says where each value is, or each chunk
-- of a tensor; those are files of torch.save, laid end to end.
local lazy = require "jobrun.internal.base.lazy"
local null = require("jobrun.internal.data.scalar").null
local pickle = require "jobrun.internal.checkpoint.pickle"
local tensor = require "jobrun.tensor"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local checkpoint = lazy "jobrun.internal.checkpoint.file"

local CONVERT = "convert it with `python -m torch.distributed.checkpoint.format_utils dcp_to_torch FOLDER FILE`"

---@alias jobrun.Chunk {offsets: any, value: any}

---@param value any
---@return table
local function as_table(value)
  if type(value) ~= "table" then
    user_error.raise("its .metadata is not as jobrun knows it; %s", CONVERT)
  end
  return value
end

---@param folder jobrun.CheckpointFolder
---@return table
local function read_metadata(folder)
  local function build(name, arguments)
    return name == "torch.Size" and arguments[1] or nil
  end
  return as_table((pickle.load(folder:bytes(".metadata"):tobytes(), 1, build, as_table)))
end

---@param folder jobrun.CheckpointFolder
---@param places table Each a file, an offset and a length, by the name and offsets of what is there.
---@return table<any, jobrun.Chunk[]> chunks By name.
local function read_chunks(folder, places)
  local files, chunks = {}, {}
  for index, place in pairs(places) do
    local name = as_table(index).fqn or ""
    local file = as_table(place).relative_path or ""
    files[file] = files[file] or folder:bytes(file)
    local offset, length = math.tointeger(place.offset) or -1, math.tointeger(place.length) or -1
    if offset < 0 or length < 4 or length > files[file]:numel() - offset then
      user_error.raise("%s is cut short: .metadata points past its end", text.excerpt(file))
    end
    local bytes = files[file]:rows(offset + 1, length)
    if place.transform_descriptors then
      user_error.raise("its data is compressed or otherwise encoded; %s", CONVERT)
    elseif bytes:rows(1, 4):tobytes() ~= "PK\3\4" then
      user_error.raise(
        "%s is damaged, or not in the default format of torch.distributed.checkpoint",
        text.excerpt(file)
      )
    end
    chunks[name] = chunks[name] or {}
    table.insert(chunks[name], { offsets = index.offset, value = checkpoint.decode(bytes) })
  end
  return chunks
end

---@param whole jobrun.Tensor
---@param part jobrun.Tensor As many dimensions, and it has elements.
---@param offsets integer[]
---@param dim integer Of `offsets`, which the first of both tensors is.
local function copy_into(whole, part, offsets, dim)
  local outer, inner = whole:shape(), part:shape()
  local rows = whole:rows(offsets[dim] + 1, inner[1])
  if rows:numel() == part:numel() then
    rows:copy_(part)
    return
  end
  local count = table.remove(inner, 1)
  table.remove(outer, 1)
  for row = 1, count do
    copy_into(rows:rows(row, 1):view(outer), part:rows(row, 1):view(inner), offsets, dim + 1)
  end
end

---@param chunk jobrun.Chunk
---@param size table
---@return boolean
local function lies_within(chunk, size)
  local shape = chunk.value:shape()
  for dim, length in ipairs(shape) do
    local offset = as_table(chunk.offsets)[dim]
    if
      math.type(offset) ~= "integer"
      or math.type(size[dim]) ~= "integer"
      or offset < 0
      or offset > size[dim] - length
    then
      return false
    end
  end
  return #shape == #size
end

---@param name string
---@param chunks jobrun.Chunk[]
---@param size table
---@return any tensor Or a placeholder.
local function assemble(name, chunks, size)
  local function damaged()
    user_error.raise("it is damaged: the chunks of %s don't make up its shape", text.quote(name))
  end
  local parts, left = {}, 1.0
  for _, length in ipairs(size) do
    left = left * (math.type(length) == "integer" and length or 0 / 0)
  end
  for _, chunk in ipairs(chunks) do
    if not tensor.is_tensor(chunk.value) then
      return chunk.value
    elseif chunk.value:numel() > 0 then
      parts[#parts + 1], left = chunk, left - chunk.value:numel()
      if not lies_within(chunk, size) then
        damaged()
      end
    end
  end
  if left ~= 0 then
    damaged()
  elseif #parts < 2 then
    return (parts[1] or chunks[1] or { value = null }).value
  end
  local shape = { table.unpack(size) }
  local whole, covered = tensor.zeros(shape, parts[1].value:dtype()), tensor.zeros(shape, "uint8")
  for _, part in ipairs(parts) do
    copy_into(whole, part.value, part.offsets, 1)
    copy_into(covered, tensor.ones(part.value:shape(), "uint8"), part.offsets, 1)
  end
  if covered:min() == 0 then
    damaged()
  end
  return whole
end

---@param state table
---@param path table Keys, and positions in lists from 0.
---@param value any
local function put(state, path, value)
  for depth, key in ipairs(path) do
    key = math.type(key) == "integer" and key + 1 or tostring(key)
    if depth == #path then
      state[key] = value
    else
      state[key] = state[key] or {}
      state = as_table(state[key])
    end
  end
end

---@param folder jobrun.CheckpointFolder
---@return table state As it was given to `save`, with every tensor whole.
return function(folder)
  local metadata = read_metadata(folder)
  local chunks, paths = read_chunks(folder, as_table(metadata.storage_data)), as_table(metadata.planner_data or {})
  local state = {}
  for name, described in pairs(as_table(metadata.state_dict_metadata)) do
    local found = chunks[name] or {}
    local value
    if as_table(described).size then
      value = assemble(tostring(name), found, as_table(described.size))
    else
      value = as_table(found[1]).value
    end
    if value ~= null then
      put(state, as_table(paths[name] or { name }), value)
    end
  end
  return state
end
