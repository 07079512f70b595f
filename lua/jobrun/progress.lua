-- A progress bar on rank 0: redrawn in place on a terminal, and plain lines elsewhere.
local call_options = require "jobrun.internal.base.call_options"
local system = require "jobrun.internal.c.system"
local terminal = require "jobrun.internal.rank.terminal"
local text = require "jobrun.internal.base.text"

local progress = {}

local SECONDS_BETWEEN_REDRAWS = 0.1
local LONGEST_SILENCE = 30
local LINES_PER_BAR = 10
local WIDEST_BAR = 30

---@class jobrun.Progress
---@field private is_shown boolean
---@field private label string
---@field private total integer
---@field private done integer
---@field private began number
---@field private drawn_at number
---@field private drawn_done integer
---@field private values table<string, any>
local Progress = {}
Progress.__index = Progress

---@private
---@param now number
function Progress:draw(now)
  local rate = self.done / math.max(now - self.began, 1e-9)
  local figures = { ("%d/%d"):format(self.done, self.total) }
  for _, name in ipairs(text.sorted_keys(self.values)) do
    local value = self.values[name]
    figures[#figures + 1] = (math.type(value) == "float" and "%s %.4f" or "%s %s"):format(name, value)
  end
  figures[#figures + 1] = (rate < 10 and "%.2f it/s" or "%.0f it/s"):format(rate)
  local left = "?"
  if self.done > 0 then
    left = text.duration(math.max(self.total - self.done, 0) / rate)
  end
  figures[#figures + 1] = left .. " left"
  local line = table.concat(figures, "  ")
  self.drawn_at, self.drawn_done = now, self.done
  if not terminal.width then
    io.stdout:write(self.label, line, "\n")
    return
  end
  -- A line that wraps can't be redrawn; the margin leaves room for a rank's label.
  local room = math.max(terminal.width - 10, 10)
  local width = math.min(WIDEST_BAR, room - #self.label - #line - 3)
  local filled = math.min(width, width * self.done // math.max(self.total, 1))
  local bar = width >= 5 and ("[%s%s] "):format(("#"):rep(filled), ("-"):rep(width - filled)) or ""
  line = (self.label .. bar .. line .. (" "):rep(room)):sub(1, room):gsub("[\xC0-\xFF][\x80-\xBF]*$", "")
  io.stdout:write("\r", line)
  io.stdout:flush()
end

---Counts one step.
---@param values? table<string, any> Shown by name, such as { loss = 0.3 }.
function Progress:step(values)
  if values and type(values) ~= "table" then
    error("step counts one step, and takes the values to show by name, as in { loss = 0.3 }", 2)
  end
  self.done, self.values = self.done + 1, values or self.values
  if not self.is_shown then
    return
  end
  local now = system.clock()
  local waited, total = now - self.drawn_at, math.max(self.total, 1)
  local passed_a_mark = self.done * LINES_PER_BAR // total > self.drawn_done * LINES_PER_BAR // total
  local is_due
  if terminal.width then
    is_due = waited >= SECONDS_BETWEEN_REDRAWS
  else
    is_due = passed_a_mark or waited >= LONGEST_SILENCE
  end
  if is_due then
    self:draw(now)
  end
end

---Draws the last state, and ends the line.
function Progress:finish()
  if self.is_shown and self.drawn_done ~= self.done then
    self:draw(system.clock())
  end
  if self.is_shown and terminal.width then
    io.stdout:write "\n"
  end
  self.is_shown = false
end

---@param ctx jobrun.Context
---@param total integer Steps.
---@param label? string
---@return jobrun.Progress
function progress.bar(ctx, total, label, ...)
  call_options.refuse_spare("progress.bar", ...)
  if type(ctx) ~= "table" or type(total) ~= "number" or not math.tointeger(total) or total < 0 then
    error("progress.bar takes ctx, the number of steps, and perhaps a label", 2)
  end
  local now = system.clock()
  local fields =
    { is_shown = ctx.is_main, label = label and label .. "  " or "", total = math.tointeger(total), values = {} }
  fields.done, fields.drawn_done, fields.began, fields.drawn_at = 0, 0, now, now
  return setmetatable(fields, Progress)
end

return progress
