-- Finds the line of each key in Lua or JSON text, whose parsers don't tell. In Lua that is a best
-- guess: a value that is computed gets the line of the nearest key that is spelled out.
local lines = {}

---@class jobrun.Outline
---@field line? integer
---@field children table<string, jobrun.Outline>
---@field items integer

---@param content string
---@param at integer Where the opening quote is.
---@return integer stop
local function end_of_string(content, at)
  local mark = content:sub(at, at) == '"' and '["\\\n]' or "['\\\n]"
  local stop = content:find(mark, at + 1)
  while stop and content:sub(stop, stop) == "\\" do
    stop = content:find(mark, stop + 2)
  end
  return stop or #content
end

---@param content string
---@param at integer
---@return integer? stop The end of the [[long bracket]] that opens here.
local function end_of_long_bracket(content, at)
  local level = content:match("^%[(=*)%[", at)
  if not level then
    return nil
  end
  local _, stop = content:find("]" .. level .. "]", at, true)
  return stop or #content
end

---Gives each token's kind ("name", "string" or the mark itself), its text and its line.
---@param content string
---@param is_lua boolean
---@return fun(): string?, string, integer
local function tokens(content, is_lua)
  local at, line, next_break = 1, 1, content:find("\n", 1, true)
  return function()
    while true do
      local first = content:find("%S", at)
      if not first then
        return nil, "", line
      end
      while next_break and next_break < first do
        line, next_break = line + 1, content:find("\n", next_break + 1, true)
      end
      local word = content:match("^[%w_]+", first) or content:match("^[=~<>]=", first)
      local mark = content:sub(first, first)
      local long_stop = is_lua and end_of_long_bracket(content, first)
      if word then
        at = first + #word
        return "name", word, line
      elseif long_stop or mark == '"' or mark == "'" then
        at = (long_stop or end_of_string(content, first)) + 1
        return "string", content:sub(first + 1, at - 2), line
      elseif is_lua and content:find("^%-%-", first) then
        at = (end_of_long_bracket(content, first + 2) or content:find("\n", first, true) or #content) + 1
      else
        at = first + 1
        return mark, mark, line
      end
    end
  end
end

---@param line? integer
---@return jobrun.Outline
local function outline_at(line)
  return { line = line, children = {}, items = 0 }
end

---@param content string
---@param is_lua boolean
---@return jobrun.Outline root
---@return table<string, jobrun.Outline> loose Assignments outside any table, by name.
local function outline(content, is_lua)
  local outside = outline_at()
  local root, stack = outside, { outside }
  local assigns = is_lua and "=" or ":"
  local name, name_line, current, previous
  for kind, word, line in tokens(content, is_lua) do
    local parent = stack[#stack]
    if kind == assigns and name then
      current = outline_at(name_line)
      parent.children[name] = current
    elseif kind == "{" or (kind == "[" and not is_lua) then
      if not current or (#stack == 1 and previous == "return") then
        current, parent.items = outline_at(line), parent.items + 1
        parent.children[tostring(parent.items)] = current
      end
      if #stack == 1 and (previous == "return" or not is_lua) then
        root = current
      end
      stack[#stack + 1], current = current, nil
    elseif (kind == "}" or (kind == "]" and not is_lua)) and #stack > 1 then
      stack[#stack], current = nil, nil
    elseif kind == "," then
      current = nil
    elseif previous == "return" and #stack == 1 then
      root = outside.children[word] or root
    end
    if kind == "name" or kind == "string" then
      name, name_line = word, line
    elseif kind ~= "]" then
      name = nil
    end
    previous = word
  end
  return root, outside.children
end

---@param node jobrun.Node
---@param found jobrun.Outline?
---@param line integer?
---@param loose table<string, jobrun.Outline>
local function annotate(node, found, line, loose)
  if node.line then
    return
  end
  node.line = found and found.line or line
  local children = found and found.children or {}
  for index, item in ipairs(node.items or {}) do
    annotate(item, children[tostring(index)], node.line, loose)
  end
  for key, field in pairs(node.fields or {}) do
    annotate(field, children[key] or loose[key], node.line, loose)
  end
end

---@param root jobrun.Node
---@param content string
---@param is_lua boolean
---@param key? string Where `root` is in the table that the text returns.
function lines.annotate(root, content, is_lua, key)
  local found, loose = outline(content, is_lua)
  if key then
    found = found.children[key] or loose[key] or found
  end
  annotate(root, found, 1, loose)
end

return lines
