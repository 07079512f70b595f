-- Reads the files of torch.save, in the zip layout and the one before it.
local float8 = require "jobrun.internal.data.float8"
local lazy = require "jobrun.internal.base.lazy"
local pickle = require "jobrun.internal.checkpoint.pickle"
local tensor = require "jobrun.tensor"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local zip = lazy "jobrun.internal.checkpoint.zip"

local torch = {}

local LEGACY_MAGIC = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
local LONGEST_PICKLE = 256 << 20

-- Of a storage class, or a dtype: the dtype here if there is one, and an element's bytes.
-- stylua: ignore
local ELEMENTS = {
  Float = { "float32", 4 }, Double = { "float64", 8 }, Half = { "float16", 2 }, BFloat16 = { "bfloat16", 2 },
  Long = { "int64", 8 }, Int = { "int32", 4 }, Char = { "int8", 1 }, Byte = { "uint8", 1 }, Bool = { "uint8", 1 },
  Short = { nil, 2 }, ComplexFloat = { nil, 8 }, ComplexDouble = { nil, 16 }, QInt32 = { nil, 4 },
}
local NUMPY_FORMATS =
  { f8 = "<d", f4 = "<f", i8 = "<i8", i4 = "<i4", i2 = "<i2", i1 = "b", u4 = "<I4", u2 = "<I2", u1 = "B", b1 = "B" }

---@class jobrun.TorchStorage
---@field key string
---@field class string
---@field dtype? string
---@field element integer Bytes.

---@alias jobrun.Locate fun(storage: jobrun.TorchStorage): {offset: integer, length: integer}?

---@param arguments any[] Of numpy's `scalar`: a dtype, and bytes.
---@return number|boolean|nil
local function numpy_scalar(arguments)
  local dtype, bytes = arguments[1], arguments[2]
  local code = type(dtype) == "table" and type(dtype.__args__) == "table" and dtype.__args__[1]
  local format = NUMPY_FORMATS[code]
  if not format or type(bytes) ~= "string" or #bytes ~= format:packsize() then
    return nil
  elseif code == "b1" then
    return bytes ~= "\0"
  end
  return (format:unpack(bytes))
end

---Protocol 2 has no bytes, and writes them as the text of their Latin-1 reading.
---@param written any
---@return string?
local function latin1_bytes(written)
  if type(written) ~= "string" then
    return nil
  end
  local bytes = written:gsub("([\xC2\xC3])([\x80-\xBF])", function(high, low)
    return string.char((high:byte() & 3) << 6 | low:byte() & 63)
  end)
  return bytes
end

---@param items any As older Pythons pickle an OrderedDict: a list of pairs.
---@param spend fun(units: integer)
---@return table
local function dictionary(items, spend)
  local map = {}
  if type(items) ~= "table" then
    return map
  end
  for _, pair in ipairs(items) do
    spend(1)
    if type(pair) == "table" and type(pair[1]) == "string" then
      map[pair[1]] = pair[2]
    end
  end
  return map
end

---@param source jobrun.CheckpointSource
---@param locate jobrun.Locate
---@param allowance integer Bounds the work that a small pickle can ask for by repeating itself.
---@return fun(name: string, arguments: any[]): any build
---@return fun(id: any): any persistent
local function interpreters(source, locate, allowance)
  local storages = {}
  local function spend(units)
    allowance = allowance - units
    return allowance < 0 and user_error.raise "it is damaged: its pickle repeats itself without end"
  end
  local function rebuild(handle, dtype, first, shape, strides)
    local storage = storages[handle]
    local place = storage and locate(storage)
    dtype = dtype or storage and storage.dtype
    if not (place and dtype) then
      return { __class__ = "a tensor of " .. (storage and storage.class or "an unknown kind") }
    elseif math.type(first) ~= "integer" or first < 0 or first > place.length // storage.element or not strides then
      user_error.raise "it is damaged: a tensor starts outside its storage"
    end
    spend(type(shape) == "table" and #shape or 0)
    local skipped = first * storage.element
    return source:tensor({ offset = place.offset + skipped, length = place.length - skipped }, dtype, shape, strides)
  end
  local function build(name, arguments)
    if name == "torch._utils._rebuild_tensor_v2" or name == "torch._utils._rebuild_tensor" then
      local flags = type(arguments[7]) == "table" and arguments[7] or {}
      local built = rebuild(arguments[1], nil, table.unpack(arguments, 2, 4))
      if flags.neg and tensor.is_tensor(built) and built:dtype() ~= "uint8" then
        return built:mul(-1)
      end
      return built
    elseif name == "torch._utils._rebuild_tensor_v3" then
      local dtype = tostring(type(arguments[7]) == "table" and arguments[7].__name__)
      local kind = dtype:match("^torch%.(.*)$")
      if float8.KINDS[kind] then
        return rebuild(arguments[1], kind, table.unpack(arguments, 2, 4))
      end
      return { __class__ = "a tensor of " .. dtype }
    elseif
      name:find("^torch%._utils%._rebuild_parameter")
      or name == "torch.Size"
      or name:find("^_*builtin[_s]+%.%l*set$")
    then
      return arguments[1] or {}
    elseif
      name == "torch._tensor._rebuild_from_type_v2"
      and type(arguments[1]) == "table"
      and type(arguments[3]) == "table"
    then
      local inner = tostring(arguments[1].__name__)
      if not inner:find("^torch%._utils%._rebuild_tensor_v[23]$") then
        return nil
      end
      return build(inner, arguments[3]) or nil
    elseif name == "collections.OrderedDict" or name == "collections.defaultdict" then
      return dictionary(arguments[1], spend)
    elseif name == "collections.Counter" then
      return arguments[1] or {}
    elseif name == "_codecs.encode" then
      spend(type(arguments[1]) == "string" and #arguments[1] or 0)
      return latin1_bytes(arguments[1])
    elseif name:find("^numpy%._?core%.multiarray%.scalar$") then
      return numpy_scalar(arguments)
    end
  end
  local function persistent(id)
    local class = type(id) == "table" and type(id[2]) == "table" and id[2].__name__
    if type(class) ~= "string" or id[1] ~= "storage" then
      return type(id) == "table" and id[2] or { __class__ = "a persistent object" }
    end
    local element = ELEMENTS[class:match("(%w+)Storage$")] or { nil, 1 }
    -- The pickle can change what it is given, so the facts are kept apart from it.
    local handle, own =
      { __class__ = class }, { key = tostring(id[3]), class = class, dtype = element[1], element = element[2] }
    storages[handle] = own
    locate(own)
    return handle
  end
  return build, persistent
end

---@param place any Where the storage is, if it was found.
---@param key string
---@return any place
local function present(place, key)
  if not place then
    user_error.raise("it is damaged: the storage %s is missing", text.quote(key))
  end
  return place
end

---@param source jobrun.CheckpointSource
---@return any
function torch.from_zip(source)
  local find = zip.open(source)
  local entry, order = find "data.pkl", find "byteorder"
  if not entry then
    user_error.raise "it is a zip file, but not one of torch.save: it has no data.pkl"
  elseif entry.length > LONGEST_PICKLE then
    user_error.raise "its pickle passes the limit of 256 MiB"
  elseif order and source:text(order.offset, math.min(order.length, 3)) == "big" then
    user_error.raise "it was saved on a big-endian machine; load and save it in PyTorch"
  end
  local function locate(storage)
    return present(find("data/" .. storage.key), storage.key)
  end
  ---@cast entry -nil
  return (pickle.load(source:text(entry.offset, entry.length), 1, interpreters(source, locate, 4 * entry.length)))
end

---Five pickles, whose end is found only by reading them, and then the storages.
---@param source jobrun.CheckpointSource
---@param head string
---@return {object_at: integer, places: table<string, {offset: integer, length: integer}>}
local function survey_legacy(source, head)
  local elements, at, values, starts = {}, 1, {}, {}
  local build, persistent = interpreters(source, function(storage)
    elements[storage.key] = storage.element
  end, 8 * #head)
  for index = 1, 5 do
    starts[index] = at
    values[index], at = pickle.load(head, at, build, persistent)
    if index == 1 and not (type(values[1]) == "table" and values[1].bytes == LEGACY_MAGIC) then
      user_error.raise "it is a pickle, but not one of torch.save"
    end
  end
  local places, offset = {}, at - 1
  if type(values[5]) == "table" then
    for _, key in ipairs(values[5]) do
      local count, element = source:unpack(offset, "<i8"), elements[tostring(key)]
      if not element then
        user_error.raise "it is damaged: it lists a storage that no tensor has"
      end
      source:check(offset + 8, count)
      source:check(offset + 8, count * element)
      places[tostring(key)], offset = { offset = offset + 8, length = count * element }, offset + 8 + count * element
    end
  end
  return { object_at = starts[4], places = places }
end

---@param source jobrun.CheckpointSource
---@return any
function torch.from_legacy(source)
  ---@type integer, string, table?, string?
  local length, head, found, problem = 1 << 17, "", nil, pickle.CUT_SHORT
  while problem == pickle.CUT_SHORT and #head < math.min(source.size, LONGEST_PICKLE) do
    length = length * 8
    head = source:text(0, math.min(length, source.size, LONGEST_PICKLE))
    found, problem = user_error.catch(survey_legacy, source, head)
  end
  if not found then
    user_error.raise("%s", problem)
  end
  local layout = assert(found)
  local function locate(storage)
    return present(layout.places[storage.key], storage.key)
  end
  return (pickle.load(head, layout.object_at, interpreters(source, locate, 4 * #head)))
end

return torch
