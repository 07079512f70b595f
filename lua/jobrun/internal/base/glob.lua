-- File name patterns: *, ?, [...], ** and ~.
local fs = require "jobrun.internal.base.fs"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"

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
---@field wants_folders? boolean
---@field first_wildcard integer The index of that part.
---@field problem? string Why matches may be missing.
---@field forbidden? string The same, for a folder that only a wildcard led to.

---Someone else's folder that a wildcard comes across, such as lost+found, is passed over, as in a shell.
---@param search jobrun.GlobSearch
---@param folder string
---@param index integer Of the part that is looked for there.
---@param reason? string
---@param code? integer
local function note_failure(search, folder, index, reason, code)
  if not code or fs.means_absent(code) or code == system.ELOOP then
    return
  end
  local problem = ("cannot read %s: %s"):format(folder == "" and "." or folder, reason)
  if code == system.EACCES and index > search.first_wildcard then
    search.forbidden = search.forbidden or problem
  else
    search.problem = search.problem or problem
  end
end

---@param search jobrun.GlobSearch
---@param folder string
---@param index integer
---@return string[]
local function names_in(search, folder, index)
  search.folder = search.folder or folder
  local names, reason, code = system.list(folder == "" and "." or folder)
  note_failure(search, folder, index, reason, code)
  return names or {}
end

---@param search jobrun.GlobSearch
---@param path string
---@param index integer
---@param link_itself? boolean
---@return string? kind
local function kind_of(search, path, index, link_itself)
  local kind, reason, code = fs.kind(path, link_itself)
  note_failure(search, path, index, reason, code)
  return kind
end

---@param folder string
---@param name string
---@return string
local function below(folder, name)
  if folder == "" or folder == "/" then
    return folder .. name
  end
  return folder .. "/" .. name
end

---@param search jobrun.GlobSearch
---@param path string
---@param index integer
---@param depth integer As `index`, but it also counts the folders that `**` has entered.
local function walk(search, path, index, depth)
  local part, visit = search.parts[index], index .. ":" .. path
  if search.visited[visit] then
    return
  end
  search.visited[visit] = true
  if not part then
    local kind = kind_of(search, path, depth - 1)
    if kind == "folder" or kind and not search.wants_folders then
      table.insert(search.matches, path)
    end
  elseif part == "**" then
    walk(search, path, index + 1, depth)
    for _, name in ipairs(names_in(search, path, depth)) do
      -- Links are not followed here: they may lead in a circle.
      if name:sub(1, 1) ~= "." and kind_of(search, below(path, name), depth, true) == "folder" then
        walk(search, below(path, name), index, depth + 1)
      end
    end
  elseif not part:find("[*?]") and kind_of(search, below(path, part), depth) then
    -- A folder that is really called "run[1]" means itself.
    walk(search, below(path, part), index + 1, depth + 1)
  elseif part:find("[*?[\\]") then
    for _, name in ipairs(names_in(search, path, depth)) do
      if system.matches(part, name) then
        walk(search, below(path, name), index + 1, depth + 1)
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
  local search = { parts = {}, matches = {}, visited = {}, first_wildcard = math.maxinteger }
  if pattern == "" or #pattern > LONGEST_PATTERN or pattern:find("\0", 1, true) then
    return search
  end
  pattern = fs.expand_home(pattern):gsub("^%*%*$", "**/*"):gsub("/%*%*$", "/**/*")
  for part in pattern:gmatch("[^/]+") do
    search.parts[#search.parts + 1] = part
    if part:find("[*?[]") then
      search.first_wildcard = math.min(search.first_wildcard, #search.parts)
    end
  end
  search.wants_folders = pattern:sub(-1) == "/"
  walk(search, pattern:sub(1, 1) == "/" and "/" or "", 1, 1)
  sort_naturally(search.matches)
  return search
end

---@param pattern string
---@return string[] matches In natural order; perhaps none.
---@return string? problem Why some may be missing.
---@return string? forbidden A folder that was passed over.
function glob.all(pattern)
  local search = search_for(pattern)
  return search.matches, search.problem, search.forbidden
end

---@param pattern string
---@param search jobrun.GlobSearch
---@return string
local function explain_no_match(pattern, search)
  local folder = fs.absolute(search.folder ~= "" and search.folder or ".")
  local message = ("nothing matches '%s' (searched %s"):format(text.excerpt(pattern, 300), folder)
  if search.forbidden then
    return message .. "; " .. search.forbidden .. ")"
  end
  local names = sort_naturally(system.list(folder) or {})
  for index, name in ipairs(names) do
    names[index] = text.excerpt(name)
  end
  local hint = text.has_curly_quotes(pattern) and "; " .. text.CURLY_QUOTES or ""
  return ("%s, which holds %s)%s"):format(message, #names > 0 and text.series(names) or "nothing", hint)
end

---@type table<string, boolean>
local warned = {}

---@param pattern string
---@param forbidden? string
function glob.warn_of(pattern, forbidden)
  if forbidden and not warned[pattern] then
    warned[pattern] = true
    io.stderr:write(("jobrun: warning: '%s' may have more matches: %s\n"):format(text.excerpt(pattern, 300), forbidden))
  end
end

---@param pattern string
---@param pick "one"|"latest"|"all"
---@return string[]? matches One path, unless `pick` is "all".
---@return string? problem
function glob.pick(pattern, pick)
  local search = search_for(pattern)
  local matches = search.matches
  if search.problem then
    return nil, ("cannot search for '%s': %s"):format(text.excerpt(pattern, 300), search.problem)
  elseif #matches == 0 then
    return nil, explain_no_match(pattern, search)
  elseif pick == "one" and #matches > 1 then
    return nil,
      ("'%s' must match one file, and matches %d: %s; narrow it, or ask for the latest"):format(
        text.excerpt(pattern, 300),
        #matches,
        text.series(matches)
      )
  end
  glob.warn_of(pattern, search.forbidden)
  return pick == "all" and matches or { matches[#matches] }
end

return glob
