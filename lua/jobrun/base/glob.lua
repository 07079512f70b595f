-- File name patterns: *, ?, [...], ** and ~.
local fs = require "jobrun.base.fs"
local system = require "jobrun.native.system"
local text = require "jobrun.base.text"

local glob = {}

local LONGEST_PATTERN = 4096

---Sorts so that step1000 follows step900.
---@param paths string[]
---@return string[]
local function sort_naturally(paths)
  local keys = {}
  for _, path in ipairs(paths) do
    local padded = path:gsub("%d+", function(digits)
      digits = digits:match("^0*(.+)$")
      return ("%04d%s"):format(#digits, digits)
    end)
    keys[path] = padded .. "\1" .. path
  end
  table.sort(paths, function(a, b)
    return keys[a] < keys[b]
  end)
  return paths
end

---@class jobrun.GlobSearch
---@field parts string[]
---@field matches string[]
---@field visited table<string, boolean>
---@field folder? string The first folder that was listed, or that lacked a name.
---@field unreadable? string

---@param search jobrun.GlobSearch
---@param folder string
---@return string[]
local function names_in(search, folder)
  search.folder = search.folder or folder
  local names, reason = system.list(folder == "" and "." or folder)
  if not names and fs.kind(folder) == "folder" then
    search.unreadable = search.unreadable or ("%s: %s"):format(folder, reason)
  end
  return names or {}
end

---@param folder string
---@param name string
---@return string
local function below(folder, name)
  return folder .. ((folder == "" or folder == "/") and "" or "/") .. name
end

---@param search jobrun.GlobSearch
---@param path string
---@param index integer
local function walk(search, path, index)
  local part, visit = search.parts[index], index .. ":" .. path
  if search.visited[visit] then
    return
  end
  search.visited[visit] = true
  if not part then
    search.matches[#search.matches + 1] = fs.kind(path) and path or nil
  elseif part == "**" then
    walk(search, path, index + 1)
    for _, name in ipairs(names_in(search, path)) do
      -- Links are not followed here: they may lead in a circle.
      if name:sub(1, 1) ~= "." and fs.kind(below(path, name), true) == "folder" then
        walk(search, below(path, name), index)
      end
    end
  elseif not part:find("[*?]") and fs.kind(below(path, part)) then
    -- A folder that is really called "run[1]" means itself.
    walk(search, below(path, part), index + 1)
  elseif part:find("[*?[\\]") then
    for _, name in ipairs(names_in(search, path)) do
      if system.matches(part, name) then
        walk(search, below(path, name), index + 1)
      end
    end
  else
    search.folder = search.folder or path
  end
end

---@param pattern string
---@return jobrun.GlobSearch
local function search_for(pattern)
  ---@type jobrun.GlobSearch
  local search = { parts = {}, matches = {}, visited = {} }
  if pattern == "" or #pattern > LONGEST_PATTERN or pattern:find("\0", 1, true) then
    return search
  end
  pattern = fs.expand_home(pattern):gsub("^%*%*$", "**/*"):gsub("/%*%*$", "/**/*")
  for part in pattern:gmatch("[^/]+") do
    search.parts[#search.parts + 1] = part
  end
  walk(search, pattern:sub(1, 1) == "/" and "/" or "", 1)
  local kept = {}
  for _, path in ipairs(search.matches) do
    if pattern:sub(-1) ~= "/" or fs.kind(path) == "folder" then
      kept[#kept + 1] = path
    end
  end
  search.matches = sort_naturally(kept)
  return search
end

---Every match, in natural order; perhaps none.
---@param pattern string
---@return string[]
function glob.all(pattern)
  return search_for(pattern).matches
end

---@param pattern string
---@param search jobrun.GlobSearch
---@return string
local function explain_no_match(pattern, search)
  local folder = fs.absolute(search.folder ~= "" and search.folder or ".")
  local message = ("nothing matches '%s' (searched %s"):format(text.excerpt(pattern, 300), folder)
  if search.unreadable then
    return message .. "; cannot read " .. search.unreadable .. ")"
  end
  local names = sort_naturally(system.list(folder) or {})
  for index, name in ipairs(names) do
    names[index] = text.excerpt(name)
  end
  local hint = text.has_curly_quotes(pattern) and "; " .. text.CURLY_QUOTES or ""
  return ("%s, which holds %s)%s"):format(message, #names > 0 and text.series(names) or "nothing", hint)
end

---@param pattern string
---@param pick "one"|"latest"|"all"
---@return string[]? matches One path, unless `pick` is "all".
---@return string? problem
function glob.pick(pattern, pick)
  local search = search_for(pattern)
  local matches = search.matches
  if #matches == 0 then
    return nil, explain_no_match(pattern, search)
  elseif pick == "one" and #matches > 1 then
    return nil,
      ("'%s' must match one file, and matches %d: %s; narrow it, or ask for the latest"):format(
        text.excerpt(pattern, 300),
        #matches,
        text.series(matches)
      )
  end
  return pick == "all" and matches or { matches[#matches] }
end

return glob
