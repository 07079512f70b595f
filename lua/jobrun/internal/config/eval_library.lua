-- What an ${eval:...} may call. The step limit can't interrupt C, so nothing here is slow in C. Maps
-- and lists of the description yield when they are read, so what walks them is written in Lua.
local eval_library = {}

local MOST_MATCH_STEPS = 1e7
local find, gsub = string.find, string.gsub

---Each repetition in a pattern can multiply the work by the length of the text.
---@param match function
---@return function
local function bounded(match)
  return function(subject, pattern, ...)
    local _, repetitions = gsub(gsub(gsub(pattern, "%%b", "*"), "%%.", ""), "[-*+?]", "")
    if (#tostring(subject) + 1) ^ (repetitions + (find(pattern, "^%^") and 0 or 1)) * #pattern > MOST_MATCH_STEPS then
      error("the pattern could take too long on this text; use `configure`", 0)
    end
    return match(subject, pattern, ...)
  end
end

local rep = string.rep

---@type table<string, function>
eval_library.string = {
  byte = string.byte,
  char = string.char,
  find = bounded(find),
  format = string.format,
  gsub = bounded(gsub),
  len = string.len,
  lower = string.lower,
  match = bounded(string.match),
  rep = function(piece, count, separator)
    if piece == "" and (separator or "") == "" then
      return ""
    end
    return (rep(piece, count, separator))
  end,
  reverse = string.reverse,
  sub = string.sub,
  upper = string.upper,
}

---@param list any[]
---@param index integer
---@return integer?, any
local function next_item(list, index)
  local item = list[index + 1]
  if item == nil then
    return nil, nil
  end
  return index + 1, item
end

---@param list any[]
---@return any[]
local function items_of(list)
  local items = {}
  for index = 1, #list do
    items[index] = list[index]
  end
  return items
end

---@param pick function
---@return function
local function of_list_or_numbers(pick)
  return function(first, ...)
    if type(first) == "table" then
      return pick(table.unpack(items_of(first)))
    end
    return pick(first, ...)
  end
end

---@param members table
---@return table
local function read_only(members)
  return setmetatable({}, {
    __index = members,
    __newindex = function()
      error("an eval cannot change a library", 0)
    end,
  })
end

local numbers = {}
for name, member in pairs(math) do
  if not find(name, "^random") then
    numbers[name] = member
  end
end

---@type table<string, any>
eval_library.globals = {
  abs = math.abs,
  ceil = math.ceil,
  floor = math.floor,
  sqrt = math.sqrt,
  min = of_list_or_numbers(math.min),
  max = of_list_or_numbers(math.max),
  int = function(number)
    return number + 0 < 0 and math.ceil(number) or math.floor(number)
  end,
  round = function(number)
    return math.floor(number + 0.5)
  end,
  ipairs = function(list)
    return next_item, list, 0
  end,
  error = error,
  tonumber = tonumber,
  tostring = tostring,
  type = type,
  math = read_only(numbers),
  string = read_only(eval_library.string),
  table = read_only {
    concat = function(list, separator)
      return table.concat(items_of(list), separator)
    end,
    unpack = function(list)
      return table.unpack(items_of(list))
    end,
  },
}

return eval_library
