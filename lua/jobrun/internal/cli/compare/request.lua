-- Reads the words after `jobrun compare`.
local lazy = require "jobrun.internal.base.lazy"
local spelling = require "jobrun.internal.base.spelling"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local help = lazy "jobrun.internal.cli.help"

local FLAGS = { "--min", "--max", "--json", "--csv", "--help" }

---@class jobrun.CompareRequest
---@field paths string[]
---@field format "table"|"json"|"csv"
---@field goal? jobrun.Goal
---@field help? boolean

---@param problem string
local function refuse(problem)
  user_error.raise("%s\n%s", problem, help.of_command("compare"):match("^(.-)\n\n"))
end

---@param request jobrun.CompareRequest
---@param direction "min"|"max"
---@param metric? string
local function set_goal(request, direction, metric)
  if not metric or metric == "" or metric:find("^%-%-") then
    return refuse(("--%s needs the name of a metric"):format(direction))
  elseif request.goal then
    refuse "runs are ranked by one metric; give one --min or --max"
  end
  request.goal = { direction = direction, metric = metric }
end

---@param request jobrun.CompareRequest
---@param format "json"|"csv"
local function set_format(request, format)
  if request.format ~= "table" and request.format ~= format then
    refuse "give --json or --csv, not both"
  end
  request.format = format
end

---@param words string[]
---@return jobrun.CompareRequest
return function(words)
  ---@type jobrun.CompareRequest
  local request, at = { paths = {}, format = "table" }, 1
  while words[at] do
    local word = words[at]
    if word == "--" then
      table.move(words, at + 1, #words, #request.paths + 1, request.paths)
      break
    elseif word == "--min" or word == "--max" then
      at = at + 1
      set_goal(request, word:sub(3), words[at])
    elseif word:find("^%-%-min=") or word:find("^%-%-max=") then
      set_goal(request, word:match("^%-%-(%a+)=(.*)$"))
    elseif word == "--json" or word == "--csv" then
      set_format(request, word:sub(3))
    elseif word == "--help" or word == "-h" then
      request.help = true
    elseif word:find("^%-") then
      refuse(("unknown flag %s%s"):format(text.quote(word), spelling.hint(word, FLAGS)))
    else
      table.insert(request.paths, word)
    end
    at = at + 1
  end
  if #request.paths == 0 and not request.help then
    local taken = request.goal and ("; %s was taken as the metric"):format(text.quote(request.goal.metric))
    refuse("no run or folder given" .. (taken or ", such as runs/"))
  end
  return request
end
