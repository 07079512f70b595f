-- Finds the name that a mistyped one was meant to be.
local spelling = {}

local LONGEST_NAME = 80
-- Keeps thousands of wrong names among thousands of keys from costing their product.
local cells_left = 2000000

---@param name string
---@return string
local function normal(name)
  return (name:lower():gsub("%-", "_"))
end

---Edits that turn `a` into `b`, where swapping two neighbours is one. Past `most` it is only "more".
---@param a string
---@param b string
---@param most integer
---@return integer
local function distance(a, b, most)
  local left, right = { a:byte(1, -1) }, { b:byte(1, -1) }
  local older, previous = {}, {}
  for j = 0, #right do
    previous[j] = j
  end
  for i = 1, #left do
    local row, least = { [0] = i }, i
    for j = 1, #right do
      local cost = math.min(previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (left[i] == right[j] and 0 or 1))
      if i > 1 and j > 1 and left[i] == right[j - 1] and left[i - 1] == right[j] then
        cost = math.min(cost, older[j - 2] + 1)
      end
      row[j], least = cost, math.min(least, cost)
    end
    cells_left = cells_left - #right
    if least > most then
      return least
    end
    older, previous = previous, row
  end
  return previous[#right]
end

---@param name string
---@param candidates string[]
---@return string?
function spelling.nearest(name, candidates)
  if #name > LONGEST_NAME then
    return nil
  end
  local wanted = normal(name)
  local most, best = math.max(1, (#name + 1) // 3), nil
  for _, candidate in ipairs(candidates) do
    cells_left = cells_left - 1
    if cells_left < 0 then
      break
    end
    if math.abs(#candidate - #name) <= most and candidate ~= name then
      local edits = distance(wanted, normal(candidate), most)
      if edits <= most and edits < #name then
        best, most = candidate, edits - 1
      end
    end
  end
  return best
end

---"; did you mean 'x'?", or nothing.
---@param name string
---@param candidates string[]
---@return string
function spelling.hint(name, candidates)
  local nearest = spelling.nearest(name, candidates)
  return nearest and ("; did you mean '%s'?"):format(nearest) or ""
end

---As `hint`, for dotted keys: the right name at the wrong depth is suggested too.
---@param name string
---@param keys string[]
---@return string
function spelling.key_hint(name, keys)
  local nearest, last = spelling.nearest(name, keys), "." .. name:match("[^.]*$", -LONGEST_NAME)
  cells_left = cells_left - #keys
  if cells_left > 0 then
    for _, key in ipairs(keys) do
      if key ~= name and ("." .. key):sub(-#last) == last and not (nearest and distance(name, nearest, 1) <= 1) then
        return ("; did you mean '%s'?"):format(key)
      end
    end
  end
  return nearest and ("; did you mean '%s'?"):format(nearest) or ""
end

---Stricter than `nearest`, for names that are legal as they are. It leaves out the ways in which
---people name relatives: beta1 and beta2, loss_g and loss_d, layer and layers.
---@param name string
---@param known string
---@return boolean
function spelling.is_slip(name, known)
  if #known < 5 or math.abs(#name - #known) > 1 or name == known then
    return false
  end
  local a, b = normal(name), normal(known)
  local first, a_last, b_last = 1, #a, #b
  while first <= a_last and a:byte(first) == b:byte(first) do
    first = first + 1
  end
  while a_last >= first and b_last >= first and a:byte(a_last) == b:byte(b_last) do
    a_last, b_last = a_last - 1, b_last - 1
  end
  local typed, meant = a:sub(first, a_last), b:sub(first, b_last)
  if a == b or (#typed == 2 and typed == meant:reverse()) then
    return not typed:find("%d")
  end
  local is_own_word = not (a:sub(first - 1, first - 1) .. a:sub(a_last + 1, a_last + 1)):find("%a")
  return #typed <= 1
    and #meant <= 1
    and first > 1
    and not (typed .. meant):find("%d")
    and not (is_own_word and #typed == #meant)
    and a ~= b .. "s"
end

return spelling
