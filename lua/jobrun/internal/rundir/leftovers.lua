-- Readies what an earlier attempt left in the run directory, before any rank can add to it.
local drafts = require "jobrun.internal.base.drafts"
local fs = require "jobrun.internal.base.fs"
local lazy = require "jobrun.internal.base.lazy"
local log = require "jobrun.internal.base.log"

local steps = lazy "jobrun.internal.checkpoint.steps"

local leftovers = {}

---@param path string
---@param reason? string
local function warn_if(path, reason)
  if reason then
    log.warn("cannot tidy %s: %s", path, reason)
  end
end

---@param folder string
---@return string[]
local function names_in(folder)
  local names, reason = fs.list(folder)
  warn_if(folder, reason)
  return names or {}
end

---An MLPerf log may hold only one start.
---@param path string
local function set_aside_if_mlperfs(path)
  local head, reason = fs.read(path, 0)
  if head and head:find("^:::MLLOG") then
    reason = select(2, fs.set_aside(path))
  end
  warn_if(path, reason)
end

---A kill can cut the last line short, which would swallow the next.
---@param path string
---@return string? reason
local function end_last_line(path)
  local kind, reason = fs.look(path)
  local file
  if kind == "file" then
    file, reason = fs.open(path, "a+b")
  end
  if not file then
    return reason
  end
  local last = "\n"
  if file:seek("end", -1) then
    last, reason = file:read(1)
  end
  if last and last ~= "\n" then
    file:seek("end")
    file:write("\n")
  end
  return select(2, file:close()) or reason
end

---@param folder string
---@param probe? string
---@return string[] others The names that stay.
local function remove_drafts(folder, probe)
  local others = {}
  for _, name in ipairs(names_in(folder)) do
    local path = folder .. "/" .. name
    if not drafts.is_draft(name) then
      table.insert(others, name)
    elseif path ~= probe then
      local _, reason, code = fs.remove(path)
      if not fs.means_absent(code) then
        warn_if(path, reason)
      end
    end
  end
  return others
end

---@param dir string
---@param traits jobrun.Traits
---@param probe? string It is named as a draft, and still in use.
function leftovers.tidy(dir, traits, probe)
  warn_if(dir .. "/metrics.jsonl", end_last_line(dir .. "/metrics.jsonl"))
  for _, name in ipairs(remove_drafts(dir, probe)) do
    local path = dir .. "/" .. name
    if
      not traits.keeps_own_logs
      and name:find("%.log$")
      and not name:find("^rank%d+%.log$")
      and fs.kind(path) == "file"
    then
      set_aside_if_mlperfs(path)
    end
  end
  for _, name in ipairs(remove_drafts(dir .. "/checkpoints")) do
    local path = dir .. "/checkpoints/" .. name
    if name:find("^step%-%d") and fs.kind(path, true) == "folder" then
      remove_drafts(path)
    end
  end
end

---For `resume --afresh`. A failure is refused.
---@param dir string
function leftovers.set_checkpoints_aside(dir)
  local folder = steps.set_aside(dir .. "/checkpoints")
  if folder then
    log.say { "starting afresh; the checkpoints are kept in " .. folder }
  else
    log.say { ("--afresh moves nothing: %s/checkpoints has no steps of jobrun's"):format(dir) }
  end
end

return leftovers
