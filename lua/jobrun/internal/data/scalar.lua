-- What unquoted text means, in YAML and on the command line, and how numbers are written.
local scalar = {}

---Stands for null where nil can't: in a table that is being written.
scalar.null = setmetatable({}, {
  __tostring = function()
    return "null"
  end,
  __newindex = function()
    error("jobrun.null cannot be changed", 2)
  end,
})

---@type table<string, any>
local WORDS = { [""] = scalar.null, ["~"] = scalar.null }
for word, value in pairs {
  null = scalar.null,
  ["true"] = true,
  yes = true,
  on = true,
  ["false"] = false,
  no = false,
  off = false,
  [".inf"] = math.huge,
  ["+.inf"] = math.huge,
  ["-.inf"] = -math.huge,
  [".nan"] = 0 / 0,
} do
  WORDS[word], WORDS[word:upper()], WORDS[word:gsub("%a", string.upper, 1)] = value, value, value
end
WORDS[".NaN"], WORDS[".Nan"] = 0 / 0, nil

local BASES = { x = 16, o = 8, b = 2 }

---@param sign string
---@param digits string
---@param base integer
---@return integer?
local function in_base(sign, digits, base)
  -- Summed below zero, where there is room for one more.
  local value = 0
  for character in digits:gmatch("[^_]") do
    local digit = tonumber(character, base)
    if not digit or value < -(math.maxinteger // base) - 1 or value * base > 0 or value * base - digit > 0 then
      return nil
    end
    value = value * base - digit
  end
  if sign == "-" then
    return value
  elseif value == math.mininteger then
    return nil
  end
  return -value
end

---@param text string
---@return integer?
function scalar.integer(text)
  local sign, digits = text:match("^([-+]?)([1-9][%d_]*)$")
  if digits then
    local short = #digits < 19 and math.tointeger(tonumber(text))
    return short or in_base(sign, digits, 10)
  end
  local letter
  sign, letter, digits = text:match("^([-+]?)0([xob])(_*%x[%x_]*)$")
  if digits then
    return in_base(sign, digits, BASES[letter])
  elseif text:find("^[-+]?0$") then
    return 0
  end
  return nil
end

---@param text string
---@return number?
local function float(text)
  local mantissa, exponent = text:match("^[-+]?([%d_.]+)(.*)$")
  if not mantissa or not mantissa:find("^%.?%d") then
    return nil
  end
  if exponent:find("^[eE][-+]?%d+$") or (exponent == "" and mantissa:find(".", 1, true)) then
    return tonumber((text:gsub("_", "")))
  end
end

---@param text string
---@return any value A string, number, boolean or `scalar.null`.
function scalar.parse(text)
  local word = WORDS[text]
  if word ~= nil then
    return word
  elseif not text:find("^[-+.%d]") then
    return text
  end
  return scalar.integer(text) or float(text) or text
end

---The shortest text that reads back as the same number, with the same type.
---@param number number
---@return string
function scalar.format_number(number)
  if math.type(number) == "integer" then
    return ("%d"):format(number)
  elseif number ~= number then
    return "nan"
  elseif number == math.huge or number == -math.huge then
    return number > 0 and "inf" or "-inf"
  end
  local text = ("%.15g"):format(number)
  if tonumber(text) ~= number then
    text = ("%.16g"):format(number)
  end
  if tonumber(text) ~= number then
    text = ("%.17g"):format(number)
  end
  -- A hook may have set a locale with a decimal comma.
  text = text:gsub(",", ".")
  return text:find("[.e]") and text or text .. ".0"
end

return scalar
