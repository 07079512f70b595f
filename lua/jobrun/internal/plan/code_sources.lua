-- Where a run's code comes from: a git checkout, and a Python.
local fs = require "jobrun.internal.base.fs"
local tree = require "jobrun.internal.data.tree"

local code_sources = {}

local VARIABLES_OF_PYTHON =
  { "PATH", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE", "PYTHONNOUSERSITE" }

---@param folder string Absolute.
---@return string? root
local function checkout_around(folder)
  if fs.kind(fs.join(folder, ".git")) then
    return folder
  elseif folder == "/" or folder == "." then
    return nil
  end
  return checkout_around((fs.split(folder)))
end

---@param run jobrun.Run
---@return jobrun.Node[]
local function words_of(run)
  return (run.tree.fields.command or {}).items or {}
end

---@param run jobrun.Run
---@return string? path Its config, or else its script.
local function main_file(run)
  if run.description.request.config then
    return run.description.request.config
  end
  for _, word in ipairs(words_of(run)) do
    if tostring(word.value):find("%.py$") then
      return word.value
    end
  end
end

---@param run jobrun.Run
---@return string? root That of the working directory's checkout, or else of the one with the job's main file.
function code_sources.checkout(run)
  local root, file = checkout_around(fs.absolute(".")), main_file(run)
  if not root and file and fs.kind(file) == "file" then
    return checkout_around((fs.split(fs.absolute(file))))
  end
  return root
end

---@param run jobrun.Run
---@return string? command Nil unless the run is known to be Python's.
---@return table<string, string|false> variables Those of `launch.env` that choose its packages.
function code_sources.python(run)
  local command, first = nil, words_of(run)[1]
  local program = first and tostring(first.value)
  if run.traits.is_python_job then
    command = run.python
  elseif program == run.python or program and select(2, fs.split(program)):find("^python[%d.]*t?$") then
    command = program
  end
  local given, variables = (run.tree.fields.launch.fields.env or {}).fields or {}, {}
  for _, name in ipairs(VARIABLES_OF_PYTHON) do
    if given[name] and not tree.is_template(given[name]) then
      variables[name] = not tree.is_absent(given[name]) and tostring(given[name].value)
    end
  end
  return command, variables
end

return code_sources
