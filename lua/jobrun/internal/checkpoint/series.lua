-- A run's checkpoints, by step. Each rank writes its parts, and the step counts once rank 0 has added the manifest.
local call_options = require "jobrun.internal.base.call_options"
local checkpoint = require "jobrun.internal.checkpoint.file"
local fs = require "jobrun.internal.base.fs"
local rank = require "jobrun.internal.c.rank"
local raw = require "jobrun.internal.c.raw"
local search = require "jobrun.internal.checkpoint.search"
local steps = require "jobrun.internal.checkpoint.steps"
local text = require "jobrun.internal.base.text"
local together = require "jobrun.internal.checkpoint.together"
local user_error = require "jobrun.internal.base.user_error"

---@class jobrun.Series
---@field private ctx jobrun.Context
---@field private keep integer
---@field private root string
---@field private loaded? {step: integer, draft: string?} A kill may have left it under the name of its draft.
---@field private warned table<string, boolean>
local Series = {}
Series.__index = Series

---@class jobrun.Saved
---@field step integer
---@field path string Its folder.
---@field state any
---@field is_given? boolean It is not from this run's own directory.
---@field own? any This rank's part, if it saved one and the number of ranks is the same.
---@field missing? integer[] The ranks that saved a part, and have lost it.

---How a step is going to be saved.
---@class jobrun.Saving
---@field step integer
---@field generation integer
---@field is_interrupted boolean
---@field draft? string
---@field probe? string See `steps.claim_disk`.

---@param path string
---@param state table
---@return integer checksum
local function write_part(path, state)
  local done, problem = pcall(checkpoint.write, path, state)
  if not done then
    user_error.raise("%s", tostring(problem))
  end
  local bytes, reason = raw.open(path)
  if not bytes then
    user_error.raise("cannot read %s back: %s", path, reason)
  end
  ---@cast bytes -nil
  return raw.checksum(bytes)
end

---An interrupt reaches the ranks in different steps. A save in `teardown` then takes rank 0's, whose state it stores.
---@param saving jobrun.Saving
---@param step integer This rank's.
---@param own? table
local function check_step(saving, step, own)
  if step == saving.step then
    return
  elseif not (saving.is_interrupted or rank.was_interrupted()) then
    user_error.raise("save: this rank is at step %d, and rank 0 at %d", step, saving.step)
  elseif own then
    local message = "warning: this rank was interrupted at step %d, and its own part is saved with rank 0's step %d\n"
    io.stderr:write(message:format(step, saving.step))
  end
end

---On rank 0. A step that is saved again is built apart, so that the earlier version stays good meanwhile.
---@private
---@param step integer
---@return jobrun.Saving
function Series:prepare(step)
  local earlier = steps.versions(self.root, steps.list(self.root).folders[step])[1]
  local saving = {
    step = step,
    is_interrupted = rank.was_interrupted(),
    generation = earlier and steps.generation(earlier) + 1 or 1,
    draft = earlier and steps.name(step, "new"),
  }
  if self.ctx.nodes > 1 then
    saving.probe = steps.claim_disk(self.root)
  end
  return saving
end

---Collective.
---@private
---@param saving jobrun.Saving
---@param step integer This rank's.
---@param state table
---@param own? table
---@return jobrun.Manifest manifest
---@return boolean tidies This rank is the one that does so on its disk.
function Series:write_parts(saving, step, state, own)
  local ctx, folder = self.ctx, self.root .. "/" .. (saving.draft or steps.name(saving.step))
  local tidies = ctx.is_main
  local parts = together.on_each(ctx, function()
    local sums = {}
    check_step(saving, step, own)
    if ctx.is_main then
      sums[steps.SHARED] = write_part(folder .. "/" .. steps.SHARED, state)
    elseif saving.probe and ctx.local_rank == 0 then
      tidies = steps.claim_disk(self.root, saving.probe) ~= nil
    end
    if own then
      sums[steps.own_part(ctx.rank)] = write_part(folder .. "/" .. steps.own_part(ctx.rank), own)
    end
    -- The folders may be as new as the parts.
    if ctx.is_main or own then
      steps.sync(self.root, ctx.dir)
    end
    return sums
  end)
  local manifest = { format = steps.FORMAT, step = saving.step, world_size = ctx.world_size, crc32 = {} }
  manifest.generation, manifest.draft = saving.generation, saving.draft
  for _, sums in ipairs(parts) do
    for file, sum in pairs(sums) do
      manifest.crc32[file] = sum
    end
  end
  return manifest, tidies
end

---The step is safe by then, so what goes wrong afterwards only costs disk space until the next save.
---@private
---@param problem? string
function Series:warn(problem)
  if problem and not self.warned[problem] then
    self.warned[problem] = true
    io.stderr:write(("warning: the step is saved, but earlier ones may stay: %s\n"):format(problem))
  end
end

---On rank 0.
---@private
---@param manifest jobrun.Manifest
---@return jobrun.Tidying?
function Series:plan_tidying(manifest)
  local kept, problem = user_error.catch(steps.to_keep, self.root, manifest.step, self.keep)
  self:warn(problem)
  local current = {}
  if self.loaded then
    current[self.loaded.step] = self.loaded
  end
  current[manifest.step], self.loaded = { step = manifest.step, draft = manifest.draft }, nil
  return kept and { last = manifest.step, kept = kept, current = current }
end

---@private
---@param saving jobrun.Saving
---@param tidying? jobrun.Tidying
function Series:tidy(saving, tidying)
  -- On a full disk this fails, and pruning is what makes room.
  self:warn(select(2, user_error.catch(steps.mark_as_saved, self.root)))
  if saving.probe then
    local _, reason = fs.remove(saving.probe)
    self:warn(reason and ("cannot remove %s: %s"):format(saving.probe, reason))
  end
  if tidying then
    steps.tidy(self.root, tidying)
  end
end

---Collective.
---@param step integer
---@param state table What all ranks have alike; rank 0's is stored.
---@param own? table What is this rank's alone.
---@return string folder
function Series:save(step, state, own, ...)
  call_options.refuse_spare("save", ...)
  if getmetatable(self) ~= Series then
    error("save is a method; call it with a colon, as series:save(step, state)", 2)
  elseif math.type(step) ~= "integer" or step < 0 then
    error("save: expected the step's number, found " .. tostring(step), 2)
  end
  local ctx = self.ctx
  local saving = together.on_main(ctx, function()
    return self:prepare(step)
  end)
  local manifest, tidies = self:write_parts(saving, step, state, own)
  local folder = self.root .. "/" .. (saving.draft or steps.name(saving.step))
  local tidying = together.on_main(ctx, function()
    steps.commit(folder, manifest)
    return self:plan_tidying(manifest)
  end)
  local problem
  if tidies then
    problem = select(2, user_error.catch(self.tidy, self, saving, tidying))
    self:warn(problem)
  end
  local is_in_draft = ctx.is_main and (problem or not tidying) and fs.kind(folder) ~= nil
  if ctx.comm:allgather_value(is_in_draft or false)[1] then
    return folder
  end
  return self.root .. "/" .. steps.name(saving.step)
end

---Collective. The step to go on from; later ones are named on stderr. Nil only if none was ever saved.
---@return jobrun.Saved?
function Series:latest(...)
  if getmetatable(self) ~= Series then
    error("latest is a method; call it with a colon, as series:latest()", 2)
  elseif type((...)) == "number" or type((...)) == "string" then
    error("latest takes no argument; checkpoint.start loads a checkpoint that you name", 2)
  end
  local ctx, root = self.ctx, self.root
  local listing = together.on_main(ctx, function()
    return steps.list(root)
  end)
  local saved, found, number = search.latest(ctx, root, listing)
  if saved then
    ---@cast found jobrun.Manifest
    self.loaded = nil
    if number and found.generation then
      self.loaded = { step = number, draft = found.draft }
    end
    return saved
  end
  together.on_main(ctx, function()
    if found or ctx.resumed and steps.was_ever_saved(root) then
      user_error.raise(
        "this run has saved checkpoints, and none in %s is whole; restore one, or start again from nothing with `jobrun resume --afresh %s`",
        root,
        text.shell_word(ctx.dir)
      )
    end
  end)
  return nil
end

local series = {}

---@param ctx jobrun.Context
---@param options? {keep: integer?}
---@return jobrun.Series
function series.of_run(ctx, options)
  local keep = call_options.checked(options, { keep = "number" }, 2).keep or 3
  if type(ctx) ~= "table" or not ctx.comm or math.type(keep) ~= "integer" or keep < 1 then
    error("checkpoint.series takes ctx, and perhaps { keep = N } with N from 1", 2)
  end
  return setmetatable({ ctx = ctx, keep = keep, root = ctx.dir .. "/checkpoints", warned = {} }, Series)
end

---Collective.
---@param ctx jobrun.Context
---@param folder string A step's; or another run's directory or its `checkpoints`, for the latest there.
---@return jobrun.Saved? saved
---@return string? problem
function series.read(ctx, folder)
  local found = together.on_main(ctx, function()
    local root = fs.exists(folder .. "/checkpoints", true) and folder .. "/checkpoints" or folder
    return { root = root, listing = steps.list(root) }
  end)
  if #found.listing.numbers == 0 then
    return search.only(ctx, folder)
  end
  return search.latest(ctx, found.root, found.listing) or nil, "it has no whole checkpoint"
end

return series
