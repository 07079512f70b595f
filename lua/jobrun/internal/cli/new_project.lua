-- jobrun init: copies one of the examples that are built in, and adds the editors' settings.
local arguments = require "jobrun.internal.cli.arguments"
local fs = require "jobrun.internal.base.fs"
local json_writer = require "jobrun.internal.data.json_writer"
local output = require "jobrun.internal.cli.output"
local plain = require "jobrun.internal.data.plain"
local schema = require "jobrun.internal.cli.generate.schema"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local SCHEMA = "jobrun.schema.json"

---@return string? folder The annotated library: installed, or in the tree that this was built in.
local function find_library()
  local bin = fs.split(system.read_link("/proc/self/exe") or ".")
  for _, folder in ipairs { bin .. "/../share/jobrun/lua", bin .. "/../lua" } do
    if fs.kind(folder .. "/meta/tensor.lua") then
      return fs.absolute(folder)
    end
  end
end

---@param example string
---@return table<string, string> contents By path.
local function files_of(example)
  local editor = { ["runtime.version"] = "Lua 5.4", ["workspace.library"] = plain.list { find_library() } }
  local files = {
    [".gitignore"] = "/runs/\n",
    [".luarc.json"] = json_writer.encode(editor, "  ") .. "\n",
    [SCHEMA] = schema {},
  }
  for _, name in ipairs(system.built_in_modules()) do
    local path = name:match("^%.%./examples/" .. example .. "/(.*)$")
    if path then
      files[path] = (path:find("%.yaml$") and "# yaml-language-server: $schema=" .. SCHEMA .. "\n" or "")
        .. require(name)
    end
  end
  return files
end

---@param words string[]
---@return integer status
return function(words)
  local flags, operands = arguments.simple("init", words, { python = true }, 1)
  local dir = operands[1]
  if not dir or dir == "" then
    user_error.raise "no folder given, as in `jobrun init demo`"
  end
  local files = files_of(flags.python and "starter_python" or "starter")
  if flags.python then
    files[".gitignore"] = files[".gitignore"] .. "__pycache__/\n"
  end
  if fs.kind(fs.join(dir, ".gitignore")) then
    files[".gitignore"] = nil
  end
  local names = text.sorted_keys(files)
  for _, name in ipairs(names) do
    if fs.exists(fs.join(dir, name), true) then
      user_error.raise("%s is there already, so nothing was written; give another folder", fs.join(dir, name))
    end
  end
  for _, name in ipairs(names) do
    local path = fs.join(dir, name)
    local reason = select(2, fs.make_folders((fs.split(path)))) or select(2, fs.replace(path, files[name]))
    if reason then
      user_error.raise("cannot write %s: %s", path, reason)
    end
  end
  local enter = fs.absolute(dir) == fs.absolute "." and "" or ("cd %s && "):format(text.shell_word(dir))
  return output(("wrote %s\nto run it: %sjobrun config.lua\n"):format(text.series(names), enter))
end
