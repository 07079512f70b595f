-- Reads the variables of the launcher that started this process.
local ancestors = require "jobrun.internal.platform.ancestors"
local supervisor = require "jobrun.internal.c.supervisor"
local text = require "jobrun.internal.base.text"
local user_error = require "jobrun.internal.base.user_error"

local attach = {}

---@param candidates jobrun.Launcher[]
---@param parent integer
---@return jobrun.Launcher
local function innermost(candidates, parent)
  if #candidates <= 1 then
    return candidates[1]
  end
  local best, least = candidates[1], math.huge
  for _, launcher in ipairs(candidates) do
    local name = os.getenv(launcher.rank) and launcher.rank or launcher.is_node and launcher.size
    -- The fewer ancestors share its variable, the nearer it is.
    local depth = (name and #ancestors.sharing(name, parent) or math.huge) + (launcher.yields and 0.5 or 0)
    if depth < least then
      best, least = launcher, depth
    end
  end
  return best
end

---@param name string
---@return string
local function quoted(name)
  local value = os.getenv(name)
  if not value then
    return name .. " is not set"
  end
  return ("%s=%s"):format(name, text.shell_word(text.excerpt(value)))
end

---@param launcher jobrun.Launcher
---@param found table
local function check(launcher, found)
  local function refuse_if(is_wrong, first, second, problem)
    if is_wrong then
      user_error.raise(
        "%s and %s: %s; correct them, or pass --attach never",
        quoted(launcher[first]),
        quoted(launcher[second] or "SLURM_STEP_TASKS_PER_NODE"),
        problem
      )
    end
  end
  if launcher.is_node and (found.least or not launcher.size or found.master and found.size and not found.rank) then
    return
  end
  refuse_if(not found.rank or not found.size, "rank", "size", "a launcher sets both, to whole numbers")
  refuse_if(found.rank >= found.size, "rank", "size", "the rank must be below the size")
  refuse_if(
    found.size > supervisor.max_world_size,
    "rank",
    "size",
    ("the limit is %d ranks"):format(supervisor.max_world_size)
  )
  refuse_if((found.local_rank or 0) > found.rank, "local_rank", "rank", "the local rank can't be above the rank")
  refuse_if(
    (found.local_rank or 0) >= (found.local_size or math.huge),
    "local_rank",
    "local_size",
    "the local rank must be below the local size"
  )
  refuse_if((found.local_size or 0) > found.size, "local_size", "size", "a node can't have more ranks than the job")
end

---@param candidates jobrun.Launcher[] Those whose variables are set.
---@param parent integer The process that started jobrun.
---@return jobrun.Attachment
function attach.read(candidates, parent)
  local launcher = innermost(candidates, parent)
  ---@type table<string, any>
  local found = { name = launcher.name, is_node = launcher.is_node }
  for _, field in ipairs { "rank", "size", "local_rank", "local_size", "nodes" } do
    local written = launcher[field] and os.getenv(launcher[field]) or ""
    local least, most = written:match("^(%d+):(%d+)$")
    if
      launcher.is_node
      and field == "size"
      and least
      and tonumber(least) >= 1
      and tonumber(least) <= tonumber(most)
    then
      found.least, written = math.tointeger(tonumber(least)), most
    end
    found[field] = math.tointeger(tonumber(written:match("^%s*(%d+)%s*$")))
    if written ~= "" and not found[field] then
      user_error.raise("%s: expected a whole number; correct it, or pass --attach never", quoted(launcher[field]))
    end
  end
  if launcher.describe then
    launcher.describe(found, parent)
  end
  check(launcher, found)
  found.variables = quoted(launcher.rank) .. (launcher.size and ", " .. quoted(launcher.size) or "")
  return found
end

return attach
