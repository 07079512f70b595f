-- Finds and loads the step that a run goes on from. It changes nothing, and only proof of damage makes it skip a step.
local checkpoint = require "jobrun.internal.checkpoint.file"
local fs = require "jobrun.internal.base.fs"
local raw = require "jobrun.internal.c.raw"
local steps = require "jobrun.internal.checkpoint.steps"
local tensor = require "jobrun.tensor"
local text = require "jobrun.internal.base.text"
local together = require "jobrun.internal.checkpoint.together"
local user_error = require "jobrun.internal.base.user_error"

local search = {}

---A version of a step, with this rank's parts of it.
---@class jobrun.OpenStep
---@field folder string
---@field manifest jobrun.Manifest
---@field shared? jobrun.Tensor
---@field own? jobrun.Tensor
---@field missing integer[] The ranks whose own part is missing or damaged.
---@field problem? string What is wrong with the first of those.

---@param folders string[] Where it may be.
---@param name string
---@param checksum integer
---@return jobrun.Tensor? bytes
---@return string? damage
local function open_part(folders, name, checksum)
  local damage = name .. " is missing"
  for _, folder in ipairs(folders) do
    -- On NFS, a mapped file ends its process once another node removes it. Rank 0 removes only its own.
    local bytes, reason, code = raw.open(folder .. "/" .. name, name ~= steps.SHARED)
    if bytes and raw.checksum(bytes) == checksum then
      return bytes
    elseif bytes then
      damage = name .. " is damaged"
    elseif not fs.means_absent(code) then
      user_error.raise("cannot read %s/%s: %s", folder, name, reason)
    end
  end
  return nil, damage
end

---@param ctx jobrun.Context
---@param manifest jobrun.Manifest
---@param rank integer
---@return integer? checksum Nil unless the step has a part for this rank of this job.
local function own_checksum(ctx, manifest, rank)
  if manifest.world_size ~= ctx.world_size then
    return nil
  end
  return manifest.crc32[steps.own_part(rank)] or nil
end

---@param ctx jobrun.Context
---@param folders string[] Rank 0's, and then the names that a kill may have left it under on another disk.
---@param manifest? jobrun.Manifest
---@return jobrun.OpenStep? step
---@return string? damage
local function open(ctx, folders, manifest)
  if not manifest then
    return nil, "its complete.json is damaged"
  end
  local step = { folder = folders[1], manifest = manifest, missing = {} }
  local damage = together.on_main(ctx, function()
    local problem
    step.shared, problem = open_part({ step.folder }, steps.SHARED, manifest.crc32[steps.SHARED])
    return problem
  end)
  if damage then
    return nil, damage
  end
  local problems = together.on_each(ctx, function()
    local checksum, problem = own_checksum(ctx, manifest, ctx.rank), nil
    if checksum then
      step.own, problem = open_part(folders, steps.own_part(ctx.rank), checksum)
    end
    return problem
  end)
  for index, problem in ipairs(problems) do
    if problem then
      table.insert(step.missing, index - 1)
      step.problem = step.problem or problem
    end
  end
  return step
end

---@param ctx jobrun.Context
---@param format string
---@param ... any
local function tell(ctx, format, ...)
  if ctx.is_main then
    io.stderr:write(format:format(...) .. "\n")
  end
end

---@param ctx jobrun.Context
---@param step jobrun.OpenStep
---@return jobrun.Saved
local function load(ctx, step)
  if step.problem then
    local message = "warning: going on from %s without the own part of %s: %s"
    tell(ctx, message, step.folder, text.ranks(step.missing), step.problem)
  end
  -- Sent, since the other nodes may not see rank 0's disk.
  local size = ctx.comm:broadcast_value(step.shared and step.shared:numel())
  local shared = ctx.comm:broadcast(step.shared or tensor.zeros({ size }, "uint8"))
  local function decoded(bytes)
    local state, reason = user_error.catch(checkpoint.decode, bytes)
    if not state then
      error(("cannot read %s: %s"):format(step.folder, reason), 0)
    end
    return state
  end
  return {
    step = step.manifest.step,
    path = step.folder,
    state = decoded(shared),
    own = step.own and decoded(step.own),
    missing = step.missing[1] and step.missing,
  }
end

---An earlier step is better than one that lacks parts only if it has them.
---@param ctx jobrun.Context
---@param step jobrun.OpenStep
---@param later? jobrun.OpenStep
---@return boolean
local function makes_up_for(ctx, step, later)
  if later then
    for _, rank in ipairs(later.missing) do
      if not own_checksum(ctx, step.manifest, rank) then
        return false
      end
    end
  end
  return not step.problem
end

---@class jobrun.StepSearch
---@field best? jobrun.OpenStep
---@field best_number? integer That in its folder's name.
---@field skipped string[] Each with its reason.
---@field skipped_before_best integer
---@field has_versions boolean

---@param ctx jobrun.Context
---@param root string
---@param number integer
---@param names string[]
---@param found jobrun.StepSearch
---@return boolean is_whole
local function try_step(ctx, root, number, names, found)
  local own_folder = root .. "/" .. steps.name(number)
  local versions = together.on_main(ctx, function()
    return steps.versions(root, names)
  end)
  if #versions == 0 then
    table.insert(found.skipped, own_folder .. ": it is incomplete")
  end
  for _, version in ipairs(versions) do
    local named_draft = version.manifest and version.manifest.draft
    local draft = named_draft or steps.name(number) .. ".new"
    local folder = root .. "/" .. version.name
    local other_folder = folder == own_folder and root .. "/" .. draft or own_folder
    local step, damage = open(ctx, { folder, other_folder }, version.manifest)
    local is_whole = step ~= nil and makes_up_for(ctx, step, found.best)
    found.has_versions = true
    if is_whole or step and not found.best then
      found.best, found.best_number, found.skipped_before_best = step, number, #found.skipped
    end
    if is_whole then
      return true
    elseif damage or found.best == step then
      table.insert(found.skipped, ("%s: %s"):format(folder, damage or assert(step).problem))
    end
  end
  return false
end

---Collective. The latest step that is whole on every rank, or else the latest whose shared state is.
---@param ctx jobrun.Context
---@param root string
---@param listing jobrun.StepListing Rank 0's.
---@return jobrun.Saved? saved
---@return jobrun.Manifest|boolean manifest Without a step, whether any was ever complete.
---@return integer? number That in its folder's name. In a copy or a renamed folder, the manifest has another.
function search.latest(ctx, root, listing)
  ---@type jobrun.StepSearch
  local found = { skipped = {}, skipped_before_best = 0, has_versions = false }
  for _, number in ipairs(listing.numbers) do
    if try_step(ctx, root, number, listing.folders[number], found) then
      break
    end
  end
  local worth_naming = found.best and found.skipped_before_best or #found.skipped
  for index = 1, worth_naming do
    tell(ctx, "skipping the checkpoint %s", found.skipped[index])
  end
  if not found.best then
    return nil, found.has_versions
  end
  return load(ctx, found.best), found.best.manifest, found.best_number
end

---Collective.
---@param ctx jobrun.Context
---@param folder string One step's.
---@return jobrun.Saved? saved
---@return string? problem
function search.only(ctx, folder)
  local version = together.on_main(ctx, function()
    local manifest, exists = steps.read_manifest(folder)
    return exists and { manifest = manifest }
  end)
  if not version then
    return nil, "it is incomplete"
  end
  local step, damage = open(ctx, { folder }, version.manifest)
  return step and load(ctx, step), damage
end

return search
