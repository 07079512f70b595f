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
  if (name .. "."):find("^jobrun%.") then
    return nil, tried
  end
  local endings = { ".lua", "/init.lua" }
  if may_be_native then
    table.insert(endings, ".so")
  end
  for _, folder in ipairs(folders) do
    for _, ending in ipairs(endings) do
      local path = fs.join(folder, name:gsub("%.", "/") .. ending)
      if is_file(path, folder) then
        return path, tried
      end
      if ending == ".lua" then
        tried[#tried + 1] = path
      end
    end
  end
  return nil, tried
end

---@param name string
---@return string? path
function modules.find_python(name)
  for _, folder in ipairs(folders) do
    -- In Python's order.
    for _, ending in ipairs { "/__init__.py", ".py" } do
      local path = fs.join(folder, name:gsub("%.", "/") .. ending)
      if is_file(path, folder) then
        return path
      end
    end
  end
  return nil
end

---@return string[] folders Those that are searched, in order, as absolute paths.
function modules.folders()
  local absolute = {}
  for index, folder in ipairs(folders) do
    absolute[index] = fs.absolute(folder)
  end
  return absolute
end

---@param name string
---@return function|string|nil loader
---@return string? path
local function searcher(name)
  local path, tried = modules.find(name)
  if not path then
    if #tried == 0 then
      return nil
    end
    return "no file '" .. table.concat(tried, "'\n\tno file '") .. "'"
  end
  local chunk, problem = lua_reader.compile(file.read_text(path), path)
  if not chunk then
    error(problem, 0)
  end
  return chunk, path
end

---@param folder string
function modules.search_in(folder)
  if #folders == 0 then
    table.insert(package.searchers, 2, searcher)
  end
  local real = fs.absolute(folder)
  if not is_searched[real] then
    folders[#folders + 1] = folder
    is_searched[real] = true
  end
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
      found[name:match("^(.+)%.lua$") or name:match("^(.+)%.so$") or name:match("^([^_].*)%.py$") or ""] = true
    end
  end
  found[""] = nil
  return text.sorted_keys(found)
end

return modules
