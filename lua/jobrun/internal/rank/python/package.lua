-- Lets a Python import jobrun: the package's files, from the binary, as a zip archive in memory.
local native = require "jobrun.internal.c.python"
local system = require "jobrun.internal.c.system"

local python_package = {}

local FOLDER = "../python/"
local ZIP_VERSION, STORED, FIRST_OF_1980 = 20, 0, 0x21

---@return string
local function archive()
  local entries, directory, offset = {}, {}, 0
  for _, module in ipairs(system.built_in_modules()) do
    if module:sub(1, #FOLDER) == FOLDER then
      local name, content = module:sub(#FOLDER + 1), require(module)
      local header = ("<I2I2I2I2I2"):pack(ZIP_VERSION, 0, STORED, 0, FIRST_OF_1980)
        .. ("<I4I4I4I2I2"):pack(native.crc32(content), #content, #content, #name, 0)
      local place = ("<I2I2I2I4I4"):pack(0, 0, 0, 0, offset)
      table.insert(entries, "PK\3\4" .. header .. name .. content)
      table.insert(directory, "PK\1\2" .. ("<I2"):pack(ZIP_VERSION) .. header .. place .. name)
      offset = offset + #entries[#entries]
    end
  end
  local listing = table.concat(directory)
  local ending = "PK\5\6" .. ("<I2I2I2I2I4I4I2"):pack(0, 0, #entries, #entries, #listing, offset, 0)
  return table.concat(entries) .. listing .. ending
end

---A file that other processes can open for as long as this one lives.
---@param content string
---@return string? path
---@return integer|string descriptor Or the reason for a failure.
function python_package.share(content)
  local descriptor, reason = native.memory_file(content)
  if not descriptor then
    return nil, reason or ""
  end
  return ("/proc/%s/fd/%d"):format(system.read_link "/proc/self" or system.pid(), descriptor), descriptor
end

---@type string?
local path

---Makes the archive, unless this process or the one that forked it has done so.
---@return string? path
---@return (integer|string)? reason
function python_package.path()
  local reason
  if not path then
    path, reason = python_package.share(archive())
  end
  return path, reason
end

---@param archive_path string
---@return string value For PYTHONPATH.
function python_package.added_to_search_path(archive_path)
  local before = os.getenv "PYTHONPATH" or ""
  if before == "" then
    return archive_path
  end
  return before .. ":" .. archive_path
end

return python_package
