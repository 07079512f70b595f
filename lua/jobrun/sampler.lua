-- Shares a data set's items out among the ranks. No item is repeated or dropped to even things up.
local call_options = require "jobrun.internal.base.call_options"
local seeds = require "jobrun.seeds"
local tensor = require "jobrun.tensor"

local sampler = {}

---@class jobrun.SamplerOptions
---@field size integer Items in the data set.
---@field batch_size integer Items in a batch, over all ranks.
---@field drop_last? boolean For training: leave out a last batch that is not full.
---@field seed? integer For training; default: the job's.

---@param total integer
---@param ctx {rank: integer, world_size: integer}
---@return integer skipped The items of the ranks before this one.
---@return integer count
local function share_of(total, ctx)
  local skipped = total * ctx.rank // ctx.world_size
  return skipped, total * (ctx.rank + 1) // ctx.world_size - skipped
end

---@param name string
---@param ctx any
---@param options any
---@return integer size
---@return integer batch_size
local function checked(name, ctx, options)
  if type(ctx) ~= "table" or not ctx.world_size or type(options) ~= "table" then
    error(("sampler.%s takes ctx and { size = ..., batch_size = ... }"):format(name), 3)
  end
  for key in pairs(options) do
    if key ~= "size" and key ~= "batch_size" and not (name == "training" and (key == "drop_last" or key == "seed")) then
      error(("sampler.%s: unknown option '%s'"):format(name, key), 3)
    end
  end
  local size = type(options.size) == "number" and math.tointeger(options.size)
  local batch_size = type(options.batch_size) == "number" and math.tointeger(options.batch_size)
  if not size or size < 0 or not batch_size or batch_size < 1 then
    error(("sampler.%s: size must be an integer from 0, and batch_size one from 1"):format(name), 3)
  end
  if not call_options.is_switch(options.drop_last) then
    error(("sampler.%s: drop_last must be true or false, found %s"):format(name, tostring(options.drop_last)), 3)
  end
  return size, batch_size
end

---@class jobrun.TrainingSampler
---@field batches integer In an epoch; the same on every rank.
---@field private ctx jobrun.Context
---@field private size integer
---@field private batch_size integer
---@field private seed integer
local TrainingSampler = {}
TrainingSampler.__index = TrainingSampler

---Each call gives this rank's part of the next batch, as row numbers from 0, for `gather_rows`. It may
---be empty. The batches depend on the seed and the epoch, and not on the number of ranks.
---@param epoch integer
---@param skipped? integer Batches that are done already.
---@return fun(): jobrun.Tensor?
function TrainingSampler:epoch(epoch, skipped)
  if math.type(epoch) ~= "integer" then
    error("epoch takes the epoch's number, so that each has its own order", 2)
  end
  if skipped and (not math.tointeger(skipped) or skipped < 0) then
    error("epoch: the batches to skip must be an integer from 0, found " .. tostring(skipped), 2)
  end
  local order = tensor.randperm(self.size, seeds.at(self.seed, epoch)):to(self.ctx.device or "cpu")
  local batch = skipped or 0
  return function()
    if batch >= self.batches then
      return nil
    end
    local start = batch * self.batch_size
    local before, count = share_of(math.min(self.batch_size, self.size - start), self.ctx)
    batch = batch + 1
    return order:rows(start + before + 1, count)
  end
end

---@param ctx jobrun.Context
---@param options jobrun.SamplerOptions
---@return jobrun.TrainingSampler
function sampler.training(ctx, options, ...)
  call_options.refuse_spare("sampler.training", ...)
  local size, batch_size = checked("training", ctx, options)
  local batches = size // batch_size
  if not options.drop_last and size % batch_size ~= 0 then
    batches = batches + 1
  end
  return setmetatable(
    { ctx = ctx, size = size, batch_size = batch_size, batches = batches, seed = options.seed or ctx.seed },
    TrainingSampler
  )
end

---Each call gives this rank's next rows, for `tensor:rows`. Every item goes to exactly one rank, and
---the ranks' items in rank order are the data set in its own. All ranks get as many batches, so the
---loop may hold a collective; a rank's last may be empty.
---@param ctx jobrun.Context
---@param options jobrun.SamplerOptions
---@return fun(): integer?, integer next_rows The first row, from 1, and how many.
function sampler.evaluation(ctx, options, ...)
  call_options.refuse_spare("sampler.evaluation", ...)
  local size, batch_size = checked("evaluation", ctx, options)
  local skipped, left = share_of(size, ctx)
  local per_rank = (batch_size - 1) // ctx.world_size + 1
  local batches_left = ((size - 1) // ctx.world_size) // per_rank + 1
  return function()
    local first, count = skipped + 1, math.min(per_rank, left)
    skipped, left, batches_left = skipped + count, left - count, batches_left - 1
    if batches_left < 0 then
      return nil, count
    end
    return first, count
  end
end

return sampler
