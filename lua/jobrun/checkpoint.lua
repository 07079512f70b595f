-- Checkpoints: nested tables of tensors and plain data. docs/checkpoints.md has the formats.
local file = require "jobrun.internal.checkpoint.file"
local lazy = require "jobrun.internal.base.lazy"
local random_state = require "jobrun.internal.checkpoint.random_state"

local series = lazy "jobrun.internal.checkpoint.series"
local start = lazy "jobrun.internal.checkpoint.start"

-- The same table, so that a job that wraps `write` also wraps what a series writes.
---@class jobrun.Checkpoint
local checkpoint = file
checkpoint.random_state = random_state

---@param ctx jobrun.Context
---@param options? {keep: integer?}
---@return jobrun.Series
function checkpoint.series(ctx, options)
  return series.of_run(ctx, options)
end

---Collective. Loads the run's own last checkpoint, or else the one that is given.
---@param ctx jobrun.Context
---@param options jobrun.StartOptions
---@return jobrun.Saved? saved What was resumed; nil for a fresh start or a finetune.
function checkpoint.start(ctx, options)
  return start(ctx, options)
end

return checkpoint
