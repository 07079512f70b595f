-- The folders of a series on one disk. docs/checkpoints.md has their format. What can't be read or written is refused.
local drafts = require "jobrun.internal.base.drafts"
local fs = require "jobrun.internal.base.fs"
local json_reader = require "jobrun.internal.data.json_reader"
local json_writer = require "jobrun.internal.data.json_writer"
local plain = require "jobrun.internal.data.plain"
local system = require "jobrun.internal.c.system"
local user_error = require "jobrun.internal.base.user_error"

local steps = {}

steps.FORMAT = 1
steps.SHARED = "state.safetensors"
local MANIFEST = "complete.json"
local TAG = ("%x"):rep(8)

---@class jobrun.Manifest
---@field format integer
---@field step integer
---@field world_size integer
---@field crc32 table<string, integer> By file.
---@field generation? integer Of two saves of one step, the later has the higher.
---@field draft? string The folder that it was built in, if that is not the step's own.

---One save of a step that has been committed.
---@class jobrun.StepVersion
---@field name string Its folder's.
---@field manifest? jobrun.Manifest Absent if it is damaged.

---@param step integer
---@param role? "new"|"old" Built beside the step's own folder, or on its way out.
---@return string
function steps.name(step, role)
  if role then
    return ("step-%d.%s-%08x"):format(step, role, system.random())
  end
  return ("step-%d"):format(step)
end

---@param rank integer
---@return string
function steps.own_part(rank)
  return ("rank%d.safetensors"):format(rank)
end

---Any other name, such as step-5.best, is the user's.
---@param name string
---@return integer? step
---@return boolean? is_old
local function parse_name(name)
  local digits, ending = name:match("^step%-(%d+)(.*)$")
  local step = math.tointeger(tonumber(digits))
  if step and tostring(step) == digits then
    if ending == "" or ending == ".new" or ending:find("^%.new%-" .. TAG .. "$") then
      return step, false
    elseif ending:find("^%.old%-" .. TAG .. "$") then
      return step, true
    end
  end
end

---@class jobrun.StepListing
---@field numbers integer[] The latest first.
---@field folders table<integer, string[]> Each step's.
---@field old string[] Folders that were being removed.

---@param root string
---@return jobrun.StepListing
function steps.list(root)
  local names, reason = fs.list(root)
  if not names then
    user_error.raise("cannot read %s: %s", root, reason)
  elseif #names == 0 and not fs.exists(root) and fs.exists(root, true) then
    user_error.raise("cannot read %s: it is a link to nothing; is a disk not mounted?", root)
  end
  local listing = { numbers = {}, folders = {}, old = {} }
  for _, name in ipairs(assert(names)) do
    local step, is_old = parse_name(name)
    if is_old then
      table.insert(listing.old, name)
    elseif step and listing.folders[step] then
      table.insert(listing.folders[step], name)
    elseif step then
      listing.folders[step] = { name }
      table.insert(listing.numbers, step)
    end
  end
  table.sort(listing.numbers, function(a, b)
    return a > b
  end)
  return listing
end

---@param folder string
---@return jobrun.Manifest? manifest
---@return boolean exists
function steps.read_manifest(folder)
  local path = folder .. "/" .. MANIFEST
  local content, reason, code = fs.read(path)
  if fs.means_absent(code) then
    return nil, false
  elseif not content then
    user_error.raise("cannot read %s: %s", path, reason)
  end
  local node = user_error.catch(json_reader.read, content, { name = path, layer = 0, is_data = true })
  local manifest = {}
  if node and node.keys then
    manifest = plain.from_node(node)
  end
  if math.type(manifest.format) and manifest.format > steps.FORMAT then
    user_error.raise("%s is of format %d, which a later jobrun wrote; upgrade this one", folder, manifest.format)
  end
  local is_sound = type(manifest.crc32) == "table"
    and manifest.crc32[steps.SHARED]
    and math.type(manifest.step) == "integer"
    and math.type(manifest.generation or 0) == "integer"
    and (manifest.draft == nil or type(manifest.draft) == "string" and parse_name(manifest.draft))
  if not is_sound then
    return nil, true
  end
  return manifest, true
end

---@param version jobrun.StepVersion
---@return integer
function steps.generation(version)
  return version.manifest and version.manifest.generation or 0
end

---@param root string
---@param names? string[] One step's folders.
---@return jobrun.StepVersion[] versions The latest first.
function steps.versions(root, names)
  local versions = {}
  for _, name in ipairs(names or {}) do
    local manifest, exists = steps.read_manifest(root .. "/" .. name)
    if exists then
      table.insert(versions, { name = name, manifest = manifest })
    end
  end
  table.sort(versions, function(a, b)
    if steps.generation(a) ~= steps.generation(b) then
      return steps.generation(a) > steps.generation(b)
    end
    return a.name < b.name
  end)
  return versions
end

---@param ... string Files or folders.
function steps.sync(...)
  for _, path in ipairs { ... } do
    local done, reason = system.sync(path)
    if not done then
      user_error.raise("cannot sync %s: %s", path, reason)
    end
  end
end

---From here on the step counts.
---@param folder string
---@param manifest jobrun.Manifest
function steps.commit(folder, manifest)
  local path = folder .. "/" .. MANIFEST
  local done, reason = fs.replace(path, json_writer.encode(manifest, "  ") .. "\n")
  if not done then
    user_error.raise("cannot write %s: %s", path, reason)
  end
  steps.sync(folder)
end

---It lies outside the folder of the steps, so that it outlives their loss.
---@param root string
---@return string
local function marker_of(root)
  return root .. ".saved"
end

---@param root string
function steps.mark_as_saved(root)
  if not fs.exists(marker_of(root)) then
    local done, reason, code = system.create_exclusively(marker_of(root))
    if not done and code ~= system.EEXIST then
      user_error.raise("cannot write %s: %s", marker_of(root), reason)
    end
    steps.sync((fs.split(root)))
  end
end

---@param root string
---@return boolean
function steps.was_ever_saved(root)
  return fs.exists(marker_of(root)) ~= false
end

---@param root string
---@param last integer
---@param most integer
---@return table<integer, boolean> kept The latest complete steps up to `last`.
function steps.to_keep(root, last, most)
  local listing, kept, count = steps.list(root), { [last] = true }, 1
  for _, step in ipairs(listing.numbers) do
    for _, name in ipairs(listing.folders[step]) do
      if step < last and count < most and not kept[step] and fs.exists(("%s/%s/%s"):format(root, name, MANIFEST)) then
        kept[step], count = true, count + 1
      end
    end
  end
  return kept
end

---@param from string
---@param to string
local function rename(from, to)
  local done, reason = os.rename(from, to)
  if not done then
    user_error.raise("cannot rename %s: %s", from, reason)
  end
end

---One rename, so that a kill never leaves half of a step that looks complete.
---@param root string
---@param name string
local function retire(root, name)
  rename(root .. "/" .. name, root .. "/" .. steps.name(assert(parse_name(name)), "old"))
end

---Gives a version the step's own name, and retires the others. It can be found by its manifest all the while.
---@param root string
---@param manifest jobrun.Manifest
---@param names string[] The step's folders.
local function settle(root, manifest, names)
  local own, source = steps.name(manifest.step), steps.name(manifest.step)
  for _, name in ipairs(names) do
    if name == manifest.draft then
      source = name
    end
  end
  for _, name in ipairs(names) do
    if name ~= source then
      retire(root, name)
    end
  end
  if source ~= own then
    rename(root .. "/" .. source, root .. "/" .. own)
    steps.sync(root)
  end
end

---@class jobrun.Tidying
---@field last integer Later steps were skipped as damaged, and are left until they are reached again.
---@field kept table<integer, boolean>
---@field current table<integer, {step: integer, draft: string?}> Versions that are known to be whole, by step.

---@param root string
---@param tidying jobrun.Tidying
function steps.tidy(root, tidying)
  local listing = steps.list(root)
  for _, step in ipairs(listing.numbers) do
    if step < tidying.last and not tidying.kept[step] then
      for _, name in ipairs(listing.folders[step]) do
        retire(root, name)
      end
    elseif tidying.current[step] then
      settle(root, tidying.current[step] --[[@as jobrun.Manifest]], listing.folders[step])
    end
  end
  local problem
  for _, name in ipairs(steps.list(root).old) do
    local _, reason = fs.remove_folder(root .. "/" .. name)
    if reason and not problem then
      problem = ("cannot remove %s/%s: %s"):format(root, name, reason)
    end
  end
  if problem then
    user_error.raise("%s", problem)
  end
end

---For a run that starts afresh. The steps are moved inside their folder, which may be a link to a larger disk.
---@param root string
---@return string? folder Where they are now, if there were any.
function steps.set_aside(root)
  local listing, folder = steps.list(root), ("%s/earlier-%08x"):format(root, system.random())
  for _, step in ipairs(listing.numbers) do
    local done, reason = fs.make_folders(folder)
    if not done then
      user_error.raise("cannot make %s: %s", folder, reason)
    end
    for _, name in ipairs(listing.folders[step]) do
      rename(root .. "/" .. name, folder .. "/" .. name)
    end
  end
  local _, reason, code = fs.remove(marker_of(root))
  if code and not fs.means_absent(code) then
    user_error.raise("cannot remove %s: %s", marker_of(root), reason)
  end
  return #listing.numbers > 0 and folder or nil
end

---Makes a name that no node has seen before. Of those that try with one name, exactly one succeeds on each disk,
---whatever the nodes have cached.
---@param root string
---@param probe? string The name that the first to try has drawn.
---@return string? probe Nil if another was first on this disk.
function steps.claim_disk(root, probe)
  probe = probe or drafts.path_for(root .. "/disk")
  local done, reason, code = fs.claim(probe)
  if not done and code ~= system.EEXIST then
    user_error.raise("cannot write in %s: %s", root, reason)
  end
  return done and probe or nil
end

return steps
