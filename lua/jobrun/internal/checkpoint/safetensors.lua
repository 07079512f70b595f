-- The safetensors format: a length, a JSON header, and the tensors' bytes without gaps.
local jansson = require "jobrun.internal.c.json"
local json_writer = require "jobrun.internal.data.json_writer"
local plain = require "jobrun.internal.data.plain"
local skeleton = require "jobrun.internal.checkpoint.skeleton"
local tensor = require "jobrun.tensor"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local safetensors = {}

local FORMAT = "1"
local LONGEST_HEADER = 100000000

local CODES = {
  float64 = "F64",
  int64 = "I64",
  float32 = "F32",
  int32 = "I32",
  bfloat16 = "BF16",
  float16 = "F16",
  int8 = "I8",
  uint8 = "U8",
}
local DTYPES = {
  BOOL = "uint8",
  F8_E4M3 = "float8_e4m3fn",
  F8_E5M2 = "float8_e5m2",
  F8_E4M3FNUZ = "float8_e4m3fnuz",
  F8_E5M2FNUZ = "float8_e5m2fnuz",
  F8_E8M0 = "float8_e8m0fnu",
}
for dtype, code in pairs(CODES) do
  DTYPES[code] = dtype
end

---@param code string
---@return integer
local function bits_of(code)
  return math.tointeger(tonumber(code:match("^%u+(%d%d?)"))) or 8
end

---@param state table
---@return jobrun.Tensor[] pieces The file is their bytes.
function safetensors.encode(state)
  if type(state) ~= "table" then
    user_error.raise("the state must be a table, and is a %s", type(state))
  end
  local tensors = {}
  local outline = json_writer.encode(skeleton.strip(state, "", 1, tensors))
  local names, bits = text.sorted_keys(tensors), {}
  for name, value in pairs(tensors) do
    bits[name] = bits_of(CODES[value:dtype()])
  end
  -- The widest first, so that each is aligned.
  table.sort(names, function(a, b)
    return bits[a] > bits[b] or bits[a] == bits[b] and a < b
  end)
  local header, pieces, offset =
    { __metadata__ = { format = "pt", ["jobrun.format"] = FORMAT, ["jobrun.state"] = outline } }, {}, 0
  for index, name in ipairs(names) do
    local value = tensors[name]
    local last = offset + value:numel() * bits[name] // 8
    header[name] = { dtype = CODES[value:dtype()], shape = plain.list(value:shape()), data_offsets = { offset, last } }
    pieces[index + 1], offset = value, last
  end
  local written = json_writer.encode(header)
  if #written > LONGEST_HEADER - 8 then
    user_error.raise "its plain data passes the format's limit of 100 MB; put long lists in tensors"
  end
  pieces[1] = tensor.from_bytes(("<s8"):pack(written .. (" "):rep(-#written % 8)), "uint8")
  return pieces
end

---@param parsed any
---@param kind "map"|"list"
---@return table
local function opened(parsed, kind)
  if type(parsed) ~= "table" or parsed[1] ~= kind then
    user_error.raise("it is damaged: its header lacks a %s", kind)
  end
  if kind == "list" then
    return table.move(parsed, 2, #parsed, 1, {})
  end
  local result = {}
  for index = 2, #parsed, 2 do
    result[parsed[index]] = parsed[index + 1]
  end
  return result
end

---@param name string
---@param parsed any
---@return table
local function read_entry(name, parsed)
  local fields = opened(parsed, "map")
  local entry = { name = name, code = fields.dtype, shape = opened(fields.shape, "list") }
  entry.first, entry.last = table.unpack(opened(fields.data_offsets, "list"), 1, 2)
  local bits = type(entry.code) == "string" and bits_of(entry.code) + 0.0 or 0 / 0
  for _, size in ipairs(entry.shape) do
    bits = bits * (math.type(size) == "integer" and size or 0 / 0)
  end
  if
    math.type(entry.first) ~= "integer"
    or math.type(entry.last) ~= "integer"
    or bits ~= (entry.last - entry.first) * 8.0
  then
    user_error.raise("it is damaged: the size of %s doesn't fit its shape", text.quote(name))
  end
  return entry
end

---@param json string
---@return any
local function parse(json)
  local parsed, problem = jansson.parse(json, true)
  if problem then
    user_error.raise("its header cannot be parsed: %s", text.excerpt(problem, 200))
  end
  return parsed
end

---@param source jobrun.CheckpointSource
---@return any state A file that another program wrote gives its tensors by name.
function safetensors.decode(source)
  local length = source:unpack(0, "<i8")
  if length > LONGEST_HEADER then
    user_error.raise "it is damaged: its header passes the format's limit of 100 MB"
  end
  local header, entries = opened(parse(source:text(8, length)), "map"), {}
  local metadata = {}
  if type(header.__metadata__) == "table" and header.__metadata__[1] == "map" then
    metadata = opened(header.__metadata__, "map")
  end
  for name, parsed in pairs(header) do
    if name ~= "__metadata__" then
      entries[#entries + 1] = read_entry(name, parsed)
    end
  end
  table.sort(entries, function(a, b)
    return a.first < b.first or a.first == b.first and a.last < b.last
  end)
  local tensors, offset = {}, 0
  for _, entry in ipairs(entries) do
    local place = { offset = 8 + length + offset, length = entry.last - entry.first }
    if entry.first ~= offset then
      user_error.raise "it is damaged: its tensors overlap, or leave a gap"
    end
    offset = entry.last
    source:check(place.offset, place.length)
    if DTYPES[entry.code] then
      tensors[entry.name] = source:tensor(place, DTYPES[entry.code], entry.shape)
    else
      tensors[entry.name] = { __class__ = "a tensor of " .. entry.code }
    end
  end
  if 8 + length + offset ~= source.size then
    user_error.raise "it is damaged: it goes on after its last tensor"
  elseif metadata["jobrun.format"] and metadata["jobrun.format"] ~= FORMAT then
    user_error.raise(
      "it is of format %s, which a later jobrun wrote; upgrade this one",
      text.excerpt(tostring(metadata["jobrun.format"]))
    )
  end
  local outline = metadata["jobrun.state"]
  if type(outline) ~= "string" then
    return tensors
  end
  return skeleton.dress(parse(outline), tensors) or tensors
end

return safetensors
