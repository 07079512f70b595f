-- Finds the entries of a zip file, zip64 too, through its central directory.
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local zip = {}

local LONGEST_TAIL = 22 + 65535
local IN_ZIP64 = 0xFFFFFFFF

---@param source jobrun.CheckpointSource
---@return integer count
---@return integer offset
local function find_directory(source)
  local start = math.max(0, source.size - LONGEST_TAIL)
  local at = source:text(start, source.size - start):match("^.*()PK\5\6")
  if not at then
    user_error.raise "it is cut short: the zip has no directory at its end"
  end
  at = start + at - 1
  local count, _, offset = source:unpack(at + 10, "<I2I4I4")
  if at >= 20 and source:text(at - 20, 4) == "PK\6\7" then
    count, _, offset = source:unpack(source:unpack(at - 12, "<i8") + 32, "<i8i8i8")
  end
  return count, offset
end

---@param extra string
---@param fields integer[] Size, compressed size and offset; those that didn't fit are replaced.
local function widen(extra, fields)
  local at = 1
  while at + 3 <= #extra do
    local id, length, next_value = ("<I2I2"):unpack(extra, at)
    if id == 1 then
      for index = 1, #fields do
        if fields[index] == IN_ZIP64 and next_value + 7 <= #extra then
          fields[index], next_value = ("<i8"):unpack(extra, next_value)
        end
      end
    end
    at = at + 4 + length
  end
end

---@param source jobrun.CheckpointSource
---@return fun(name: string): {offset: integer, length: integer}? find By its name below the top folder.
function zip.open(source)
  local entries, count, at = {}, find_directory(source)
  for _ = 1, count do
    local magic, method, packed, size, name_length, extra_length, comment_length, offset =
      source:unpack(at, "<c4xxxxxxI2xxxxxxxxI4I4I2I2I2xxxxxxxxI4")
    if magic ~= "PK\1\2" then
      user_error.raise "it is damaged: the zip's directory makes no sense"
    end
    local fields = { size, packed, offset }
    widen(source:text(at + 46 + name_length, extra_length), fields)
    entries[source:text(at + 46, name_length):match("/(.*)$") or ""] =
      { method = method, length = fields[1], header = fields[3] }
    at = at + 46 + name_length + extra_length + comment_length
  end
  return function(name)
    local entry = entries[name]
    if entry and entry.method ~= 0 then
      user_error.raise(
        "its entry %s is compressed, which torch.save never does; load and save it in PyTorch",
        text.quote(name)
      )
    elseif entry and not entry.offset then
      local name_length, extra_length = source:unpack(entry.header + 26, "<I2I2")
      entry.offset = entry.header + 30 + name_length + extra_length
      source:check(entry.offset, entry.length)
    end
    return entry
  end
end

return zip
