-- The values of OmegaConf's grammar, which are a template's arguments, and of Hydra's, which are its overrides.
local limits = require "jobrun.internal.base.limits"
local scalar = require "jobrun.internal.data.scalar"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"

local value_grammar = {}

---A list has `items`, a map has `keys` and `fields`, and anything else has `word`.
---@class jobrun.Written
---@field word? string Without its quotes and escapes.
---@field is_quoted? boolean
---@field items? jobrun.Written[]
---@field keys? string[]
---@field fields? table<string, jobrun.Written>

---@class jobrun.ValueScan
---@field source string
---@field at integer

---@param scan jobrun.ValueScan
---@return string character The next that is no space; empty at the end.
local function peek(scan)
  scan.at = scan.source:match("^[ \t]*()", scan.at)
  return scan.source:sub(scan.at, scan.at)
end

---Backslashes escape only the quote, and each other in front of it.
---@param scan jobrun.ValueScan
---@param quote string
---@return jobrun.Written
local function read_quoted(scan, quote)
  local pieces, at = {}, scan.at + 1
  while true do
    local found = scan.source:find(quote, at, true)
    if not found then
      user_error.raise("a %s is never closed", quote)
    end
    local piece = scan.source:sub(at, found - 1)
    local slashes = #piece:reverse():match("^\\*")
    table.insert(pieces, piece:sub(1, #piece - slashes + slashes // 2))
    at = found + 1
    if slashes % 2 == 0 then
      scan.at = at
      return { word = table.concat(pieces, quote), is_quoted = true }
    end
  end
end

---@param scan jobrun.ValueScan
---@param ends string The characters that end it, as the inside of a pattern's set.
---@return jobrun.Written
local function read_bare(scan, ends)
  local source, pieces = scan.source, {}
  while true do
    local piece, after = source:match("^([^\\" .. ends .. "]*)()", scan.at)
    scan.at = after
    if source:sub(after, after) ~= "\\" then
      table.insert(pieces, (piece:reverse():gsub("^[ \t]+", ""):reverse()))
      return { word = table.concat(pieces) }
    end
    local escaped = source:match("^[\\()[%]{}:=, \t]", after + 1)
    table.insert(pieces, piece .. (escaped or "\\"))
    scan.at = after + 1 + #(escaped or "")
  end
end

---@type fun(scan: jobrun.ValueScan, depth: integer): jobrun.Written
local read_value

---@param scan jobrun.ValueScan
---@param closer string
---@param read_entry fun()
local function read_series(scan, closer, read_entry)
  if peek(scan) ~= closer then
    read_entry()
    while peek(scan) == "," do
      scan.at = scan.at + 1
      read_entry()
    end
  end
  if peek(scan) == "" and closer ~= "" then
    user_error.raise("a %s is missing", closer)
  elseif peek(scan) ~= closer then
    user_error.raise("unexpected %s; quote text that has brackets or quotes in it", text.quote(peek(scan)))
  end
  scan.at = scan.at + 1
end

---@param scan jobrun.ValueScan
---@param closer string
---@param depth integer
---@return jobrun.Written[]
local function read_items(scan, closer, depth)
  local items = {}
  read_series(scan, closer, function()
    table.insert(items, read_value(scan, depth + 1))
  end)
  return items
end

---@param scan jobrun.ValueScan
---@param depth integer
---@return jobrun.Written
local function read_map(scan, depth)
  local map = { keys = {}, fields = {} }
  read_series(scan, "}", function()
    peek(scan)
    local key = assert(read_bare(scan, ",:[%]{}'\"\xFF").word)
    if key == "" or peek(scan) ~= ":" then
      user_error.raise "a map is written {key: value}, with no quotes around its keys"
    elseif type(value_grammar.scalar { word = key }) ~= "string" then
      user_error.raise("the key %s is not text, as every key here must be", text.excerpt(key))
    end
    scan.at = scan.at + 1
    if not map.fields[key] then
      table.insert(map.keys, key)
    end
    map.fields[key] = read_value(scan, depth + 1)
  end)
  return map
end

function read_value(scan, depth)
  local first = peek(scan)
  if depth > limits.depth then
    user_error.raise("it is nested more than %d levels deep, which is the limit", limits.depth)
  elseif first == "'" or first == '"' then
    return read_quoted(scan, first)
  elseif first == "[" then
    scan.at = scan.at + 1
    return { items = read_items(scan, "]", depth) }
  elseif first == "{" then
    scan.at = scan.at + 1
    return read_map(scan, depth)
  end
  return read_bare(scan, ",[%]{}")
end

---@param source string
---@return jobrun.Written[]? values Those between its commas.
---@return string? problem
function value_grammar.parse(source)
  return user_error.catch(read_items, { source = source, at = 1 }, "", 0)
end

---Stands for a template while the text around it is parsed. No UTF-8 has this byte.
---@param index integer
---@return string
function value_grammar.mark(index)
  return ("\xFF%d\xFF"):format(index)
end

value_grammar.MARK = "\xFF(%d+)\xFF"

---@type table<string, any>
local WORDS = { null = scalar.null, ["true"] = true, ["false"] = false }
for sign, factor in pairs { [""] = 1, ["+"] = 1, ["-"] = -1 } do
  WORDS[sign .. "inf"], WORDS[sign .. "nan"] = factor * math.huge, 0 / 0
end

---Unlike in YAML, `yes`, `0x10` and `007` are text, and `inf` is a number.
---@param written jobrun.Written It has a word.
---@return any value Nil for an integer of more than 64 bits.
function value_grammar.scalar(written)
  local word = assert(written.word)
  if written.is_quoted then
    return word
  elseif WORDS[word:lower()] ~= nil then
    return WORDS[word:lower()]
  end
  local digits = word:gsub("(%d)_%f[%d]", "%1")
  if not digits:find("^[-+]?[%d.][-+%d.eE]*$") or digits:find("^[-+]?0%d") then
    return word
  elseif digits:find("^[-+]?%d+$") then
    return scalar.integer(digits)
  end
  return tonumber(digits) or word
end

value_grammar.TOO_LARGE = "an integer has at most 64 bits; write it as a float, or quote it"

---@param written jobrun.Written
---@param templates string[] What its marks stand for.
---@param origin {source: jobrun.Source}
---@return jobrun.Node
local function node_of(written, templates, origin)
  if written.word then
    local value = value_grammar.scalar(written)
    if value == nil then
      user_error.raise("%s", value_grammar.TOO_LARGE)
    elseif type(value) ~= "string" then
      return { value = value, text = written.word, source = origin.source }
    elseif not written.is_quoted and value:find("^[%a_]+%s*%(") then
      user_error.raise("%s calls a function of Hydra's, which jobrun lacks; quote it if it is text", text.quote(value))
    end
    value = value:gsub(value_grammar.MARK, function(index)
      return templates[tonumber(index)]
    end)
    return { value = value, source = origin.source }
  end
  local node = written.items and tree.list(origin) or tree.map(origin)
  for index, item in ipairs(written.items or {}) do
    node.items[index] = node_of(item, templates, origin)
  end
  for _, key in ipairs(written.keys or {}) do
    tree.put(node, key, node_of(written.fields[key], templates, origin))
  end
  return node
end

---@param typed string From the command line.
---@param source jobrun.Source
---@return jobrun.Node? values A list of those between its commas. Their templates are kept as they are.
---@return string? problem
function value_grammar.read(typed, source)
  if not utf8.len(typed) then
    return nil, "the value is not UTF-8 text"
  end
  local templates = {}
  local function set_aside(template)
    table.insert(templates, template)
    return value_grammar.mark(#templates)
  end
  -- Inside quotes, a template's own quotes are escaped like any others.
  local values, problem = value_grammar.parse(typed:find("^%s*['\"]") and typed or typed:gsub("%$%b{}", set_aside))
  if not values then
    return nil, problem
  end
  return user_error.catch(node_of, { items = values }, templates, { source = source })
end

return value_grammar
