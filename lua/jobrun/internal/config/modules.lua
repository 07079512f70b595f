-- Lets `require` find a job's modules: beside its config, in the working directory, beside the files
-- that it extends, and last among those built in.
local file = require "jobrun.internal.data.file"
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"
local traceback = require "jobrun.internal.data.traceback"
local user_error = require "jobrun.internal.base.user_error"

local lua_reader = lazy "jobrun.internal.data.lua_reader"

local modules = {}

---@type string[]
local folders = {}
local is_searched = {}

-- Users' copies of the built-in networks and tests of release 0.1.0 know these modules by their names there.
for _, name in ipairs { "base.fs", "base.text", "data.json_writer" } do
  package.preload["jobrun." .. name] = function()
    return require("jobrun.internal." .. name)
  end
end

---A module that can't be looked at must not give way to another of its name.
---@param path string
---@param folder string One that is closed to this user, as the working directory may be, has no modules.
---@return boolean
local function is_file(path, folder)
  local kind, reason, code = fs.look(path)
  if kind == nil and not (code == system.EACCES and not fs.kind(folder .. "/.")) then
    user_error.raise("cannot look at %s: %s", path, reason)
  end
  return kind == "file"
end

---@param name string
---@param may_be_native? boolean
---@return string? path
---@return string[] tried
function modules.find(name, may_be_native)
  local tried = {}
  -- A project's own folder called jobrun must not replace the launcher's parts.
  for _, folder in ipairs((name .. "."):find("^jobrun%.") and {} or folders) do
    for _, ending in ipairs { ".lua", "/init.lua", may_be_native and ".so" or nil } do
      local path = fs.join(folder, name:gsub("%.", "/") .. ending)
      if is_file(path, folder) then
        return path, tried
      end
      tried[#tried + 1] = ending == ".lua" and path or nil
    end
  end
  return nil, tried
end

---@param name string
---@return function|string|nil loader
---@return string? path
local function searcher(name)
  local path, tried = modules.find(name)
  if not path then
    return #tried > 0 and "no file '" .. table.concat(tried, "'\n\tno file '") .. "'" or nil
  end
  local chunk, problem = lua_reader.compile(file.read_text(path), path)
  return chunk or error(problem, 0), path
end

---@param folder string
function modules.search_in(folder)
  if #folders == 0 then
    table.insert(package.searchers, 2, searcher)
  end
  local real = fs.absolute(folder)
  folders[#folders + 1], is_searched[real] = not is_searched[real] and folder or nil, true
end

---@param name string
---@return boolean
function modules.exists(name)
  if package.loaded[name] or modules.find(name) then
    return true
  end
  for _, search in ipairs(package.searchers) do
    local ok, loader = pcall(search, name)
    if not ok or type(loader) == "function" then
      return true
    end
  end
  return false
end

---@param name string
---@return any module
---@return string? problem
function modules.load(name)
  local ok, result = xpcall(require, traceback.handler, name)
  if not ok then
    return nil, result
  end
  return result
end

---The names that follow `networks.`, for suggestions.
---@return string[]
function modules.networks()
  local found = {}
  for _, name in ipairs(system.built_in_modules()) do
    found[name:match("^networks%.([^.]+)$") or ""] = true
  end
  for _, folder in ipairs(folders) do
    for _, name in ipairs(system.list(fs.join(folder, "networks")) or {}) do
      found[name:match("^(.+)%.lua$") or name:match("^(.+)%.so$") or ""] = true
    end
  end
  found[""] = nil
  return text.sorted_keys(found)
end

return modules
