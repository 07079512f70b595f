-- While a sweep's runs go side by side, a table of them stays at the foot of the terminal.
local fs = require "jobrun.internal.base.fs"
local loop = require "jobrun.internal.loop"
local metrics = require "jobrun.internal.rundir.metrics"
local process = require "jobrun.internal.c.process"
local supervisor = require "jobrun.internal.c.supervisor"
local sweep_table = require "jobrun.internal.report.sweep_table"
local system = require "jobrun.internal.c.system"
local text = require "jobrun.internal.base.text"

local live_table = {}

local SECONDS_BETWEEN_DRAWINGS = 0.5
local MOST_ENDED_ROWS = 8

---@class jobrun.LiveRow: jobrun.SweepRow
---@field began number
---@field place string Its GPUs.
---@field read_metrics fun(): jobrun.LastMetrics

---@class jobrun.LiveTable
---@field private entries jobrun.SweepEntry[]
---@field private running jobrun.LiveRow[]
---@field private ended jobrun.LiveRow[] The latest first.
---@field private timer jobrun.Timer
local LiveTable = {}
LiveTable.__index = LiveTable

---With stdout in a pipe, its reader may be writing to the terminal too.
---@return boolean
function live_table.is_possible()
  return os.getenv("TERM") ~= "dumb" and system.terminal_width(1) ~= nil and system.terminal_width(2) ~= nil
end

---@return boolean is_in_background So a shell has the terminal.
local function is_in_background()
  local stat = fs.read(("/proc/%d/stat"):format(process.parent())) or ""
  local group, foreground = stat:match("^.*%) %S %d+ (%d+) %d+ %d+ (%-?%d+)")
  local has_terminal = foreground ~= "-1"
  return has_terminal and group ~= foreground
end

---@private
---@return string
function LiveTable:text()
  local rows, verb = {}, loop.stop_signal() and "stopping" or "running"
  for index, row in ipairs(self.running) do
    row.metrics = row.read_metrics()
    row.state = ("%s %s%s"):format(verb, text.duration(system.clock() - row.began), row.place)
    rows[index] = row
  end
  table.move(self.ended, 1, #self.ended, #rows + 1, rows)
  local width = system.terminal_width(2)
  return sweep_table.counts(self.entries) .. "\n" .. sweep_table.text(rows, width)
end

---@package
---@param seconds number
function LiveTable:draw_after(seconds)
  self.timer = loop.after(seconds, function()
    if is_in_background() then
      supervisor.footer(nil)
    else
      supervisor.footer(self:text())
    end
    self:draw_after(SECONDS_BETWEEN_DRAWINGS)
  end)
end

---@param entry jobrun.SweepEntry
---@param share jobrun.Share
function LiveTable:add(entry, share)
  local row = { entry = entry, began = system.clock(), read_metrics = metrics.follow(entry.dir), place = "" }
  if share.gpus and share.gpus ~= "" then
    row.place = " on GPU " .. text.excerpt(share.gpus, 20)
  end
  table.insert(self.running, row)
end

---@param entry jobrun.SweepEntry It has its last state.
function LiveTable:note_end(entry)
  for index, row in ipairs(self.running) do
    if row.entry == entry then
      row.metrics, row.state = row.read_metrics(), sweep_table.state_of(entry)
      table.insert(self.ended, 1, table.remove(self.running, index))
      self.ended[MOST_ENDED_ROWS + 1] = nil
      return
    end
  end
end

function LiveTable:__close()
  self.timer:cancel()
  supervisor.footer ""
end

---@param entries jobrun.SweepEntry[]
---@return jobrun.LiveTable closable
function live_table.open(entries)
  local self = setmetatable({ entries = entries, running = {}, ended = {} }, LiveTable)
  self:draw_after(0)
  return self
end

return live_table
