-- Splits a string into text and ${...} templates.
local limits = require "jobrun.internal.base.limits"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local template_parser = {}

---@class jobrun.Template
---@field kind? string What is before the colon; a reference has none.
---@field parts jobrun.Parts
---@field is_quoted? boolean It stands inside a string of an `eval`.

---@alias jobrun.Parts (string|jobrun.Template)[]

---Follows the quotes of arguments or of a Lua expression, inside which a brace is text.
---@param quote? string The one that is open.
---@param mark string
---@return string?
local function quote_after(quote, mark)
  if mark == quote then
    return nil
  elseif not quote and (mark == '"' or mark == "'") then
    return mark
  end
  return quote
end

-- What follows their colon is plain text, in which a quote means nothing.
local TAKE_TEXT = {}
for kind in ("env oc.env now glob latest load run rank flags"):gmatch("%S+") do
  TAKE_TEXT[kind] = true
end

---@param source string
---@param at integer
---@param depth integer 0 outside any template.
---@param has_quotes boolean
---@param dialect? string
---@return jobrun.Parts parts
---@return integer after
local function parse_parts(source, at, depth, has_quotes, dialect)
  local parts, pieces, braces, quote = {}, {}, 0, nil
  local function end_text(last)
    pieces[#pieces + 1] = source:sub(at, last)
    local joined = #pieces == 1 and pieces[1] or table.concat(pieces)
    if joined ~= "" then
      parts[#parts + 1] = joined
    end
    pieces = {}
  end
  local marks = "[$\\]"
  if has_quotes then
    marks = "[$\\{}\"']"
  elseif depth > 0 then
    marks = "[$\\{}]"
  end
  local scan = at
  while true do
    local found = source:find(marks, scan)
    if not found then
      if depth > 0 then
        user_error.raise("a ${ is never closed in %s; write \\${ for the text itself", text.quote(source))
      end
      end_text(#source)
      return parts, #source + 1
    end
    local mark = source:sub(found, found)
    scan = found + 1
    if dialect and mark == "\\" then
      local after = source:match("^\\+()", found)
      local count = after - found
      scan = after + count % 2
      -- Before a template, each pair is one backslash, and one that is left over makes the template text.
      if source:find("^%${", after) and depth > 0 then
        user_error.raise("a backslash before ${ can't stand inside another template, as in %s", text.quote(source))
      elseif source:find("^%${", after) then
        pieces[#pieces + 1] = source:sub(at, found - 1 + count // 2)
        at = after
      end
    elseif source:find("^\\%${", found) then
      pieces[#pieces + 1] = source:sub(at, found - 1)
      at, scan = found + 1, found + 3
      if not quote then
        braces = braces + 1
      end
    elseif source:find("^%${", found) then
      if depth >= limits.depth then
        user_error.raise("templates are nested more than %d deep, which is the limit", limits.depth)
      end
      end_text(found - 1)
      local kind, start = source:match(dialect and "^%s*([%w_.-]+)%s*:()" or "^%s*([%w_.]+):()", found + 2)
      local takes_arguments = kind ~= nil and (dialect ~= nil or not TAKE_TEXT[kind])
      local template = { kind = kind, is_quoted = quote ~= nil }
      template.parts, at = parse_parts(source, start or found + 2, depth + 1, takes_arguments, dialect)
      parts[#parts + 1], scan = template, at
    elseif quote or mark == '"' or mark == "'" then
      if mark == "\\" then
        scan = found + 2
      end
      quote = quote_after(quote, mark)
    elseif mark == "}" and braces == 0 then
      end_text(found - 1)
      return parts, found + 1
    elseif mark == "{" then
      braces = braces + 1
    elseif mark == "}" then
      braces = braces - 1
    end
  end
end

---@param source string
---@param dialect? string
---@return jobrun.Parts? parts
---@return string? problem
function template_parser.parse(source, dialect)
  if #source > limits.nodes and select(2, source:gsub("%${", "", limits.nodes // 10 + 1)) > limits.nodes // 10 then
    return nil, ("the text has more than %d templates, which is the limit"):format(limits.nodes // 10)
  end
  return user_error.catch(parse_parts, source, 1, 0, false, dialect)
end

---@param parts jobrun.Parts
---@return jobrun.Template?
function template_parser.lone(parts)
  local first = parts[1]
  if #parts == 1 and type(first) == "table" then
    return first
  end
  return nil
end

return template_parser
