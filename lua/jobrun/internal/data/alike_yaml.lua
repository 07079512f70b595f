-- Reads many YAML documents that are much alike, such as a sweep's descriptions. Each entry of a map is parsed once,
-- and the documents that have it share its nodes. So nodes tell neither their file nor their line.
local scalar = require "jobrun.internal.data.scalar"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"
local yaml_reader = require "jobrun.internal.data.yaml_reader"

local alike_yaml = {}

local SOURCE = { name = "", layer = 0, is_data = true }
local LONGEST_SHARED = 256 * 1024
local DEEPEST_MARGIN = 16
local INDENT = "  "
local STARTS_A_WORD = {}
for byte = 0, 127 do
  STARTS_A_WORD[byte] = string.char(byte):find("[%a_]") ~= nil
end

---By an entry's text, a map with that one key; false if the text doesn't stand alone.
---@alias jobrun.KnownEntries table<string, jobrun.Node|false>

local function ignore() end

---@type fun(known: jobrun.KnownEntries, block: string, margin: string): jobrun.Node?
local read_block

---@param known jobrun.KnownEntries
---@param entry string
---@param margin string
---@return jobrun.Node|false
local function read_entry(known, entry, margin)
  local inner, value = margin .. INDENT, nil
  local key, rest = entry:match("^ *([%a_][%w_]*):()")
  if key then
    -- Most entries that are new hold one number or path, and need no parser.
    local word = entry:match("^ ([%w/][%w_./+-]*)\n$", rest)
    if word then
      value = { value = scalar.parse(word), source = SOURCE }
    elseif #margin < DEEPEST_MARGIN and entry:find("^\n" .. inner .. "[%a_]", rest) then
      value = read_block(known, entry:sub(rest + 1), inner)
    end
  end
  if value then
    local map = tree.map(value)
    tree.put(map, key, value)
    return map
  end
  local map = user_error.catch(yaml_reader.read, entry, SOURCE, ignore)
  return map and map.keys and map or false
end

---A plain search is several times as fast as a pattern.
---@param block string
---@param from integer
---@param margin string
---@return integer
local function end_of_entry(block, from, margin)
  local line_start = "\n" .. margin
  local at = block:find(line_start, from, true)
  while at and not STARTS_A_WORD[block:byte(at + #line_start)] do
    at = block:find(line_start, at + 1, true)
  end
  return at or #block
end

---Cuts before each line that starts with a word at the margin. A cut inside quotes or brackets, or between an anchor
---and its alias, leaves a piece that is no map, and then there is no result.
function read_block(known, block, margin)
  local map, from = tree.map { source = SOURCE }, 1
  while from <= #block do
    local to = end_of_entry(block, from, margin)
    local entry = block:sub(from, to)
    local piece = known[entry]
    if piece == nil then
      piece = read_entry(known, entry, margin)
      known[entry] = piece
    end
    if not piece then
      return nil
    end
    for _, key in ipairs(piece.keys) do
      tree.put(map, key, piece.fields[key])
    end
    from = to + 1
  end
  return map
end

---What means something else in a piece than in the whole: a merge, an alias, or the end of a document.
---@param body string
---@return boolean
local function can_be_cut(body)
  if #body > LONGEST_SHARED or not body:find("^[%a_]") then
    return false
  end
  for _, mark in ipairs { "<<", " &", "[&", "{&", ",&", "\n&", "\n...", "\r" } do
    if body:find(mark, 1, true) then
      return false
    end
  end
  return true
end

---@return fun(content: string, name: string): jobrun.Node read Refuses what `yaml_reader.read` does, by that name.
function alike_yaml.reader()
  local known = {}
  return function(content, name)
    local from = 1
    while content:find("^#", from) do
      from = content:match("^[^\n]*\n?()", from)
    end
    local body = content:sub(from)
    local root = can_be_cut(body) and read_block(known, body, "")
    return root or yaml_reader.read(content, { name = name, layer = 0, is_data = true }, ignore)
  end
end

return alike_yaml
