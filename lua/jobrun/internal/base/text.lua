-- Small helpers for the wording of messages.
local text = {}

local LONGEST_EXCERPT = 80
local MOST_LISTED = 10

---@param value string
---@return string
function text.trim(value)
  local first = value:find("%S")
  return first and value:match("^.*%S", first) or ""
end

---Writes each byte that is no part of a UTF-8 character as \xE9, so that none is lost or guessed at.
---@param value string
---@param backslash? string As the format around the text spells one.
---@return string
function text.escape_stray_bytes(value, backslash)
  local pieces, from = {}, 1
  while true do
    local _, stray = utf8.len(value, from)
    if not stray then
      return table.concat(pieces) .. value:sub(from)
    end
    pieces[#pieces + 1] = ("%s%sx%02X"):format(value:sub(from, stray - 1), backslash or "\\", value:byte(stray))
    from = stray + 1
  end
end

---Users' text, made safe for one line of a terminal.
---@param value string
---@param longest? integer
---@return string
function text.excerpt(value, longest)
  longest = longest or LONGEST_EXCERPT
  if #value > longest then
    value = value:sub(1, longest):gsub("[\xC0-\xFF][\x80-\xBF]*$", "") .. "..."
  end
  return (
    value:gsub(utf8.len(value) and "%c" or "[%c\x80-\xFF]", function(byte)
      return byte == "\n" and "\\n" or ("\\x%02X"):format(byte:byte())
    end)
  )
end

---@param value string
---@return string
function text.quote(value)
  return "'" .. text.excerpt(value) .. "'"
end

---Splits at spaces outside quotes. Nothing else means anything.
---@param line string
---@return string[]? words Nil if a quote is left open.
function text.split_words(line)
  local words, at = {}, line:find("%S")
  while at do
    local word = ""
    while line:find("^%S", at) do
      local piece, after = line:match("^([^%s'\"]+)()", at)
      if not piece then
        piece, after = select(2, line:match("^(['\"])(.-)%1()", at))
      end
      if not piece then
        return nil
      end
      word, at = word .. piece, after
    end
    table.insert(words, word)
    at = line:find("%S", at)
  end
  return words
end

---One word for a POSIX shell, for commands that a message offers.
---@param word string
---@return string
function text.shell_word(word)
  if word:find("^[%w_./=:,+@%%-]+$") then
    return word
  end
  return "'" .. word:gsub("'", "'\\''") .. "'"
end

---"a, b and c", cut short if it is long.
---@param words (string|integer)[]
---@param conjunction? string
---@return string
function text.series(words, conjunction)
  if #words > MOST_LISTED + 1 then
    return ("%s and %d more"):format(table.concat(words, ", ", 1, MOST_LISTED), #words - MOST_LISTED)
  end
  if #words < 2 then
    return tostring(words[1] or "")
  end
  return ("%s %s %s"):format(table.concat(words, ", ", 1, #words - 1), conjunction or "and", words[#words])
end

---@param count integer
---@param noun string
---@return string
function text.count(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

---@param numbers integer[]
---@return string
function text.ranks(numbers)
  return (#numbers == 1 and "rank " or "ranks ") .. text.series(numbers)
end

---@param seconds number
---@return string
function text.elapsed(seconds)
  if seconds < 1 then
    return ("%.0f ms"):format(seconds * 1000)
  elseif seconds < 60 then
    return ("%.1f s"):format(seconds)
  end
  return text.duration(seconds)
end

---@param seconds number
---@return string
function text.duration(seconds)
  local whole = math.floor(seconds + 0.5)
  if whole >= 3600 then
    return ("%d:%02d:%02d"):format(whole // 3600, whole // 60 % 60, whole % 60)
  end
  return ("%d:%02d"):format(whole // 60, whole % 60)
end

---@param value string
---@return boolean
function text.has_curly_quotes(value)
  return value:find("\xE2\x80[\x98\x99\x9A\x9C\x9D\x9E]") ~= nil
end

text.CURLY_QUOTES = "curly quotes don't quote, so type straight ones (\" or ')"

---@generic K
---@param map table<K, any>
---@return K[]
function text.sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

---Rows of cells as lines, in aligned columns.
---@param rows string[][]
---@param indent? string
---@return string
function text.columns(rows, indent)
  local widths, lines = {}, {}
  local function width_of(cell)
    return utf8.len(cell) or #cell
  end
  for _, row in ipairs(rows) do
    for column, cell in ipairs(row) do
      widths[column] = math.max(widths[column] or 0, width_of(cell))
    end
  end
  for index, row in ipairs(rows) do
    local cells = {}
    for column, cell in ipairs(row) do
      cells[column] = cell .. (" "):rep(widths[column] - width_of(cell))
    end
    lines[index] = (indent or "") .. (table.concat(cells, "  "):match("^.*%S") or "") .. "\n"
  end
  return table.concat(lines)
end

return text
