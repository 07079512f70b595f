-- A group on disk: the choices in its folder, and what their headers say.
local file = require "jobrun.internal.data.file"
local fs = require "jobrun.internal.base.fs"
local items = require "jobrun.internal.config.groups.items"
local spelling = require "jobrun.internal.base.spelling"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"

local folders = {}

local MOST_CHOICES_NAMED = 30
local DEEPEST_CHOICE = 4
-- Hydra reads no further.
local HEADER_CHARACTERS = 512

local ENDINGS = { jobrun = { ".yaml", ".yml", ".json", ".lua" }, hydra = { ".yaml" } }

---@param root string
---@param group string
---@return string? folder If there is one.
function folders.find(root, group)
  local folder = fs.join(root, group)
  if group ~= "" and not items.leaves_tree(group) and fs.kind(folder) == "folder" then
    return folder
  end
end

---@param name string
---@param dialect? string
---@return string? choice
local function without_ending(name, dialect)
  for _, ending in ipairs(ENDINGS[dialect or "jobrun"]) do
    if name:sub(-#ending) == ending then
      return name:sub(1, -#ending - 1)
    end
  end
end

---@param folder string
---@param dialect? string
---@param depth? integer How many folders further down to look.
---@return string[] names Sorted.
function folders.choices(folder, dialect, depth)
  local found = {}
  for _, name in ipairs(fs.list(folder) or {}) do
    local path, choice = fs.join(folder, name), without_ending(name, dialect)
    local is_shown = not name:find("^%.") and utf8.len(name)
    if is_shown and choice and fs.kind(path) == "file" then
      found[choice] = true
    elseif is_shown and (depth or 0) > 0 and fs.kind(path, true) == "folder" then
      for _, inner in ipairs(folders.choices(path, dialect, (depth or 0) - 1)) do
        found[name .. "/" .. inner] = true
      end
    end
  end
  return text.sorted_keys(found)
end

---A folder inside a group's may hold more of its choices, or be a group of its own.
---@param group jobrun.Group
---@param groups jobrun.Group[]
---@return string[]
function folders.all_choices(group, groups)
  local is_group, names = {}, {}
  for _, other in ipairs(groups) do
    is_group[other.folder] = true
  end
  for _, name in ipairs(folders.choices(group.folder, group.dialect, DEEPEST_CHOICE)) do
    local inner = name:match("^(.-)/")
    if not (inner and is_group[fs.join(group.folder, inner)]) then
      table.insert(names, name)
    end
  end
  return names
end

---@param folder string
---@param dialect? string
---@param pattern string With wildcards in its last part.
---@return string[] names
function folders.matching(folder, dialect, pattern)
  local inner, last = pattern:match("^(.*/)([^/]*)$")
  local names = {}
  for _, name in ipairs(folders.choices(fs.join(folder, inner or "."), dialect)) do
    if system.matches(last or pattern, name) then
      table.insert(names, (inner or "") .. name)
    end
  end
  return names
end

---"there are a, b and c"
---@param folder string
---@param dialect? string
---@param wanted? string
---@return string
function folders.offer(folder, dialect, wanted)
  local names = folders.choices(folder, dialect, DEEPEST_CHOICE)
  if #names == 0 then
    return ("%s/ holds no %s file"):format(text.excerpt(folder, 300), text.series(ENDINGS[dialect or "jobrun"], "or"))
  end
  local hint, named = wanted and spelling.hint(wanted, names) or "", {}
  for index = 1, math.min(#names, MOST_CHOICES_NAMED) do
    named[index] = text.excerpt(names[index])
  end
  if #names > #named then
    table.insert(named, ("%d more"):format(#names - #named))
  end
  return ("%s/ has %s%s"):format(text.excerpt(folder, 300), text.series(named), hint)
end

---@param stem string A path, as a rule without its ending.
---@param dialect? string
---@return string? path
---@return string? problem Not for a file that is merely absent.
function folders.file_of(stem, dialect)
  local endings, paths = ENDINGS[dialect or "jobrun"], {}
  if without_ending(stem, dialect) or stem:find("%.yml$") then
    endings = { "" }
  end
  for _, ending in ipairs(endings) do
    local kind, reason = fs.look(stem .. ending)
    if kind == nil then
      return nil, ("cannot read %s: %s"):format(text.excerpt(stem .. ending, 300), reason)
    elseif kind == "file" then
      table.insert(paths, stem .. ending)
    end
  end
  if #paths > 1 then
    return nil, ("there are %s; remove one, or choose it with its ending"):format(text.series(paths))
  end
  return paths[1]
end

---As in Hydra, the header ends at the first line that is neither empty nor a comment that starts with @.
---@param root jobrun.Node A file's.
---@param problems jobrun.Problems
---@return string? package
function folders.header(root, problems)
  local source, package, is_over = root.source, nil, false
  local content = source.content or ""
  local comment = file.format(source.name) == "lua" and "^%s*%-%-%s*" or "^%s*#%s*"
  local line_number, at = 0, 1
  for line, after in content:gmatch("([^\n]*)\n?()") do
    line_number = line_number + 1
    local origin, words = { source = source, line = line_number }, line:match(comment .. "@package%f[%s\0](.*)$")
    if words and (is_over or (utf8.len(content, 1, at + #line - 1) or 0) > HEADER_CHARACTERS) then
      problems:warn_at(origin, "", "@package counts only above all other lines; move it up")
    elseif words and not words:find("^%s+%S+%s*$") then
      problems:add_at(origin, "", "@package takes one key, such as _global_ or model.encoder")
    elseif words and source.dialect and (fs.read(source.name, 3) or ""):find("^\xEF\xBB\xBF") then
      problems:add_at(origin, "", "Hydra overlooks @package after a byte-order mark; save the file without one")
    elseif words then
      package = text.trim(words)
    elseif line:find("%S") and not line:find(comment .. "@") then
      is_over = true
    end
    if line:find("%S") and not line:find(comment) and not line:find("^%-%-%-") then
      break
    end
    at = after
  end
  return package
end

return folders
