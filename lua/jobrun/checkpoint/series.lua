-- A run's checkpoints, by step. Each is a folder of parts, and counts once its manifest is there.
local call_options = require "jobrun.base.call_options"
local checkpoint = require "jobrun.checkpoint"
local fs = require "jobrun.base.fs"
local raw = require "jobrun.native.raw"
local refusal = require "jobrun.base.refusal"
local system = require "jobrun.native.system"
local tensor = require "jobrun.tensor"

local FORMAT = 1
local SHARED, MANIFEST = "state.safetensors", "complete.json"

---@class jobrun.Series
---@field private ctx jobrun.Context
---@field private keep integer
---@field private root string
local Series = {}
Series.__index = Series

---@class jobrun.Saved
---@field step integer
---@field path string Its folder.
---@field state any
---@field is_given? boolean It is not from this run's own directory.
---@field own? any This rank's part, if it saved one and the number of ranks is the same.

---@private
---@param step integer
---@return string
function Series:folder(step)
  return ("%s/step-%d"):format(self.root, step)
end

---@package
---@return integer[] steps The latest first.
function Series:steps()
  local steps = {}
  for _, name in ipairs(system.list(self.root) or {}) do
    steps[#steps + 1] = math.tointeger(tonumber(name:match("^step%-(%d+)$")))
  end
  table.sort(steps, function(a, b)
    return a > b
  end)
  return steps
end

---@param path string
---@param state table
---@return integer checksum
local function write_part(path, state)
  checkpoint.write(path, state)
  return raw.checksum(assert(raw.open(path)))
end

---Later steps than this one were skipped as damaged, and are left until they are reached again.
---@private
---@param step integer
---@return integer[] steps
function Series:outdated(step)
  local steps, kept = {}, 0
  for _, other in ipairs(self:steps()) do
    local is_complete = fs.kind(self:folder(other) .. "/" .. MANIFEST) ~= nil
    kept = kept + (other <= step and is_complete and 1 or 0)
    steps[#steps + 1] = other < step and (kept > self.keep or not is_complete) and other or nil
  end
  return steps
end

---Collective.
---@param step integer
---@param state table What all ranks have alike; rank 0's is stored.
---@param own? table What is this rank's alone.
---@return string folder
function Series:save(step, state, own)
  if math.type(step) ~= "integer" or step < 0 then
    error("save: expected the step's number, found " .. tostring(step), 2)
  end
  local ctx, folder = self.ctx, self:folder(step)
  -- A step that is saved again is built apart, so that the earlier one stays good meanwhile.
  local draft = ctx.comm:broadcast_value(fs.kind(folder .. "/" .. MANIFEST) and folder .. ".new" or folder)
  if draft ~= folder and draft ~= folder .. ".new" then
    error(("save: this rank is at step %d, and rank 0 at %s"):format(step, draft:match("(%d+)%D*$")), 2)
  end
  local name = ("rank%d.safetensors"):format(ctx.rank)
  local sums = { [SHARED] = ctx.is_main and write_part(draft .. "/" .. SHARED, state) or nil }
  sums[name] = own and write_part(draft .. "/" .. name, own)
  local manifest = { format = FORMAT, step = step, world_size = ctx.world_size, crc32 = {} }
  for _, part in ipairs(ctx.comm:allgather_value(sums)) do
    for file, sum in pairs(part) do
      manifest.crc32[file] = sum
    end
  end
  if ctx.is_main then
    local content = require("jobrun.data.json_writer").encode(manifest, "  ") .. "\n"
    local done, reason = checkpoint.write_pieces(draft .. "/" .. MANIFEST, { tensor.from_bytes(content, "uint8") })
    if not (done and system.sync(self.root) and system.sync(ctx.dir)) then
      error(("cannot write %s/%s: %s"):format(draft, MANIFEST, reason or "its folder could not be synced"), 2)
    end
  end
  self:tidy(step, draft)
  return folder
end

---Node 0 goes first; another node then finds something to do only on a disk of its own.
---@private
---@param step integer
---@param draft string
function Series:tidy(step, draft)
  local ctx, folder = self.ctx, self:folder(step)
  local outdated = ctx.comm:broadcast_value(ctx.is_main and self:outdated(step))
  for _, has_turn in ipairs { ctx.is_main, ctx.local_rank == 0 and not ctx.is_main } do
    if has_turn and draft ~= folder and fs.kind(draft) and not system.exchange(draft, folder) then
      fs.remove_folder(folder)
      os.rename(draft, folder)
    end
    for _, old in ipairs(has_turn and outdated or {}) do
      os.remove(self:folder(old) .. "/" .. MANIFEST)
      fs.remove_folder(self:folder(old))
    end
    if has_turn then
      fs.remove_folder(folder .. ".new")
    end
    ctx.comm:barrier()
  end
end

---@param folder string
---@return {manifest: table?, problem: string?}
local function read_manifest(folder)
  local manifest = fs.kind(folder .. "/" .. MANIFEST) and require("jobrun.files").load(folder .. "/" .. MANIFEST)
  if type(manifest) == "table" and math.type(manifest.format) and manifest.format > FORMAT then
    error(("%s is of format %d, which a later jobrun wrote; upgrade this one"):format(folder, manifest.format), 0)
  end
  local is_sound = type(manifest) == "table"
    and type(manifest.crc32) == "table"
    and manifest.crc32[SHARED]
    and math.type(manifest.step) == "integer"
  return is_sound and { manifest = manifest } or { problem = "it is incomplete" }
end

---@param folder string
---@param name string
---@param manifest table
---@return jobrun.Tensor? bytes
---@return string? problem
local function open_part(folder, name, manifest)
  local bytes, reason = raw.open(folder .. "/" .. name)
  if bytes and raw.checksum(bytes) == manifest.crc32[name] then
    return bytes
  end
  return nil, bytes and name .. " is damaged" or ("%s: %s"):format(name, reason)
end

---@param ctx jobrun.Context
---@param folder string
---@return jobrun.Saved? saved
---@return string? problem
local function load(ctx, folder)
  local comm = ctx.comm
  local found = comm:broadcast_value(ctx.is_main and read_manifest(folder))
  local manifest, name = found.manifest, ("rank%d.safetensors"):format(ctx.rank)
  if not manifest then
    return nil, found.problem
  end
  local shared, own, problem
  if ctx.is_main then
    shared, problem = open_part(folder, SHARED, manifest)
  end
  if not problem and manifest.crc32[name] and manifest.world_size == ctx.world_size then
    own, problem = open_part(folder, name, manifest)
  end
  for _, report in ipairs(comm:allgather_value(problem or false)) do
    if report then
      return nil, report
    end
  end
  -- Sent, since the other nodes may not see rank 0's disk.
  local size = comm:broadcast_value(shared and shared:numel())
  shared = comm:broadcast(shared or tensor.zeros({ size }, "uint8"))
  local function decoded(bytes)
    local state, reason = refusal.catch(checkpoint.decode, bytes)
    return state or error(("cannot read %s: %s"):format(folder, reason), 0)
  end
  return { step = manifest.step, path = folder, state = decoded(shared), own = own and decoded(own) }
end

---@package
---@return jobrun.Saved? saved
---@return boolean has_damage One that was complete has been skipped.
function Series:search()
  local has_damage = false
  for _, step in ipairs(self.ctx.comm:broadcast_value(self.ctx.is_main and self:steps())) do
    local saved, problem = load(self.ctx, self:folder(step))
    if saved then
      return saved, has_damage
    elseif self.ctx.is_main then
      io.stderr:write(("skipping the checkpoint %s: %s\n"):format(self:folder(step), problem))
      has_damage = has_damage or fs.kind(self:folder(step) .. "/" .. MANIFEST) ~= nil
    end
  end
  return nil, has_damage
end

---Collective. The latest checkpoint that is whole on every rank; later ones are named on stderr.
---@return jobrun.Saved?
function Series:latest()
  local saved, has_damage = self:search()
  -- A fresh start would overwrite what can still be rescued by hand.
  if has_damage and not saved then
    local kept = ("%s.damaged-%08x"):format(self.root, system.random())
    assert(os.rename(self.root, kept))
    io.stderr:write(("no checkpoint is whole, so the run starts afresh; they are kept in %s\n"):format(kept))
  end
  self.ctx.comm:barrier()
  return saved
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
  return setmetatable({ ctx = ctx, keep = keep, root = ctx.dir .. "/checkpoints" }, Series)
end

---Collective.
---@param ctx jobrun.Context
---@param folder string A step's; or another run's directory or its `checkpoints`, for the latest there.
---@return jobrun.Saved? saved
---@return string? problem
function series.read(ctx, folder)
  local root = fs.kind(folder .. "/checkpoints") and folder .. "/checkpoints" or folder
  local other = setmetatable({ ctx = ctx, root = root }, Series)
  if ctx.comm:broadcast_value(#other:steps() == 0) then
    return load(ctx, folder)
  end
  return other:search() or nil, "it has no whole checkpoint"
end

return series
