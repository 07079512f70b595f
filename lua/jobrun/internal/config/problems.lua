-- Collects what is wrong with a job, so that all of it is told at once.
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"

local problems = {}

local MOST_ERRORS = 100
local MOST_WARNINGS = 20

---@class jobrun.Problems
---@field errors string[]
---@field warn jobrun.Warn Prints a warning, once for each topic.
---@field package seen table<string, boolean>
---@field is_muted boolean
local Problems = {}
Problems.__index = Problems

---@param is_muted? boolean For a first look at something that will be checked again.
---@return jobrun.Problems
function problems.new(is_muted)
  local topics, count = {}, 0
  local function warn(topic, message)
    if not is_muted and not topics[topic] and count <= MOST_WARNINGS then
      topics[topic], count = true, count + 1
      io.stderr:write(
        "jobrun: warning: " .. (count > MOST_WARNINGS and "further warnings are left out" or message) .. "\n"
      )
    end
  end
  return setmetatable({ errors = {}, seen = {}, is_muted = is_muted or false, warn = warn }, Problems)
end

---@param node jobrun.Node
---@param key string
---@param message string
---@return string
local function placed(node, key, message)
  return ("%s: %s%s"):format(tree.where(node), key ~= "" and text.excerpt(key, 200) .. ": " or "", message)
end

---@param message string
function Problems:add(message)
  if self.is_muted or self.seen[message] then
    return
  end
  self.seen[message], self.errors[#self.errors + 1] = true, message
  if #self.errors == MOST_ERRORS then
    self.errors[#self.errors + 1] = ("stopping after %d problems"):format(MOST_ERRORS)
    self:raise_any()
  end
end

---@param node jobrun.Node
---@param key string
---@param message string
function Problems:add_at(node, key, message)
  if not self.is_muted then
    self:add(placed(node, key, message))
  end
end

---@param node jobrun.Node
---@param key string
---@param message string
function Problems:warn_at(node, key, message)
  if not self.is_muted then
    local warning = placed(node, key, message)
    self.warn(warning, warning)
  end
end

---For a problem after which going on would only cost time, such as a limit.
---@param node jobrun.Node
---@param key string
---@param message string
function Problems:raise_at(node, key, message)
  self.errors[#self.errors + 1] = placed(node, key, message)
  self:raise_any()
end

function Problems:raise_any()
  if #self.errors > 0 then
    user_error.raise("%s", table.concat(self.errors, "\njobrun: "))
  end
end

return problems
