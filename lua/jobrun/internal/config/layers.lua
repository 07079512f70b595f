-- Reads a description and the files that it extends, and merges them.
local file = require "jobrun.internal.data.file"
local fs = require "jobrun.internal.base.fs"
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local limits = require "jobrun.internal.base.limits"
local lint = require "jobrun.internal.config.lint"
local merge = require "jobrun.internal.config.merge"
local modules = require "jobrun.internal.config.modules"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"

local hydra_merge = lazy "jobrun.internal.config.hydra.merge"
local hydra_reuse = lazy "jobrun.internal.config.hydra.reuse"

local layers = {}

-- Room for a hundred levels over a base as large as any in use.
local MOST_WORK = 10 * limits.nodes

---An item of `extends`, or of Hydra's `defaults`.
---@class jobrun.Entry
---@field node jobrun.Node
---@field list "extends"|"defaults"
---@field base? jobrun.File The file that it names by its path.
---@field is_self? boolean

---@class jobrun.File
---@field path string
---@field real string
---@field root jobrun.Node
---@field own jobrun.Node Without its entries.
---@field entries jobrun.Entry[]
---@field dialect? string Its `launch.dialect`, or else that of its bases.
---@field has_groups boolean It or a base has a group item, or is read as Hydra does.
---@field is_whole boolean Every base could be read.
---@field layer jobrun.Layer Of it and its bases, without any groups.

---A file in its place among the others.
---@class jobrun.Layer
---@field file jobrun.File
---@field parts (jobrun.Layer|"own")[] In the order of merging.
---@field public package? string[] The key that its own keys go under.
---@field choice? string What brought it in, as in "model=large".
---@field is_spread? boolean Its parts are laid on one by one, as in Hydra, and not first merged into a whole.

---How a file is come upon.
---@class jobrun.Approach
---@field dialect? string That of the file above it.
---@field forced_dialect? string From the command line.
---@field extends? jobrun.Node From the command line.
---@field is_chosen? boolean Through a group.

---@class jobrun.Reader
---@field problems jobrun.Problems
---@field roots table<string, jobrun.Node> By real path. No Lua file runs twice, and no pipe is read twice.
---@field files table<string, jobrun.File|false> False if it could not be read.
---@field chain {path: string, real: string}[] The files that are being read.
---@field count integer
---@field nodes integer

---@param problems jobrun.Problems
---@param earlier? jobrun.Reader What it could read is not read again.
---@return jobrun.Reader
function layers.reader(problems, earlier)
  local reader =
    { problems = problems, roots = earlier and earlier.roots or {}, files = {}, chain = {}, count = 0, nodes = 0 }
  for key, known in pairs(earlier and earlier.files or {}) do
    if known and known.is_whole then
      reader.files[key] = known
    end
  end
  return reader
end

---@param chain {path: string, real: string}[]
---@param path string
---@return string? problem
function layers.cycle_through(chain, path)
  local real, names = fs.absolute(path), {}
  for _, link in ipairs(chain) do
    if #names > 0 or link.real == real then
      names[#names + 1] = link.path
    end
  end
  if #names == 0 then
    return nil
  end
  return ("the files form a cycle: %s -> %s"):format(table.concat(names, " -> "), path)
end

layers.TOO_MANY_FILES = ("more than %d files, which is the limit"):format(limits.files)

---@param reader jobrun.Reader
---@param entry jobrun.Node
---@param folder string
---@param approach jobrun.Approach
---@return jobrun.File|false|nil
local function open_base(reader, entry, folder, approach)
  local problems, name = reader.problems, entry.value
  if type(name) ~= "string" or name == "" then
    local hint = entry.keys and "; a group is an item of the config's list, as in extends: [{model: small}]" or ""
    return problems:add_at(
      entry,
      "extends",
      "expected a file or a list of files, found " .. tree.describe(entry) .. hint
    )
  end
  local path = fs.join(folder, fs.expand_home(name))
  local kind, reason = fs.kind(path)
  if kind ~= "file" then
    local hint
    if tree.is_template(entry) then
      hint = "; `extends` is read before any template"
    elseif text.has_curly_quotes(name) then
      hint = "; " .. text.CURLY_QUOTES
    elseif fs.kind(name) == "file" then
      hint = "; it is relative to this file, not to the working directory"
    else
      hint = fs.spelling_hint(path)
    end
    return problems:add_at(
      entry,
      "extends",
      ("cannot read %s: %s%s"):format(text.excerpt(path, 300), reason or "it is not a file", hint)
    )
  end
  local cycle = layers.cycle_through(reader.chain, path)
  if cycle then
    problems:raise_at(entry, "extends", cycle)
  elseif reader.count >= limits.files then
    problems:raise_at(entry, "extends", layers.TOO_MANY_FILES)
  end
  return layers.open(reader, path, approach)
end

---@param reader jobrun.Reader
---@param path string
---@param dialect? string
---@return jobrun.Node?
local function read_root(reader, path, dialect)
  local real = fs.absolute(path)
  local source, known = { name = path, layer = 0, dialect = dialect == "hydra" and dialect or nil }, reader.roots[real]
  if known and file.format(path) == "lua" then
    known.source.dialect = source.dialect
    return known
  end
  source.content = known and known.source.content
  local root, problem = user_error.catch(file.read, source, reader.problems.warn)
  if not root then
    local is_script = path:find("%.py$") and fs.kind(path) == "file"
    local hint = is_script and "; run a script with `jobrun exec`, or name a network in a config's `network`" or ""
    return reader.problems:add((problem or "") .. hint)
  end
  reader.roots[real] = root
  return root
end

---@param root jobrun.Node
---@return string?
local function dialect_in(root)
  local value = (keypath.get(root, "launch.dialect") or {}).value
  return type(value) == "string" and value or nil
end

---@param reader jobrun.Reader
---@param path string
---@param approach jobrun.Approach
---@return jobrun.Node?
local function read_content(reader, path, approach)
  local problems, root = reader.problems, read_root(reader, path, approach.forced_dialect or approach.dialect)
  local own_dialect = root and not approach.forced_dialect and not approach.is_chosen and dialect_in(root)
  if root and own_dialect and own_dialect ~= (root.source.dialect or "jobrun") then
    root = read_root(reader, path, own_dialect)
  end
  if not root then
    return nil
  elseif tree.is_absent(root) or (root.items and #root.items == 0 and not approach.is_chosen) then
    root = tree.map(root)
    root.line = root.line or 1
  elseif not root.keys and not (root.items and approach.is_chosen) then
    return problems:add_at(root, "", "expected a map of keys, as in `lr: 0.1`, found " .. tree.describe(root))
  end
  reader.nodes = reader.nodes + tree.measure(root)
  if reader.nodes > limits.nodes then
    problems:raise_at(root, "", "together the files have " .. tree.TOO_MANY)
  end
  if root.keys and not root.source.dialect then
    lint.check_file(root, problems, approach.is_chosen)
  end
  return root
end

---@param reader jobrun.Reader
---@param opened jobrun.File
---@param extends jobrun.Node
---@param approach jobrun.Approach
local function add_extends(reader, opened, extends, approach)
  local is_own, folder = not approach.extends, "."
  if is_own then
    folder = fs.split(opened.path)
  end
  local below = { dialect = opened.root.source.dialect, is_chosen = approach.is_chosen }
  for _, node in ipairs(extends.items or { extends }) do
    if is_own and extends.items and node.keys then
      opened.has_groups = true
      table.insert(opened.entries, { node = node, list = "extends" })
    elseif is_own and node.value == "_self_" and not fs.kind(fs.join(folder, "_self_")) then
      table.insert(opened.entries, { node = node, list = "extends", is_self = true })
    else
      local base = open_base(reader, node, folder, below)
      if base then
        table.insert(opened.entries, { node = node, list = "extends", base = base })
      end
      if not (base and base.is_whole) then
        opened.is_whole = false
      end
    end
  end
end

---@param reader jobrun.Reader
---@param opened jobrun.File
---@param defaults jobrun.Node
local function add_defaults(reader, opened, defaults)
  if not defaults.items and not defaults.may_be_list then
    opened.is_whole = false
    reader.problems:add_at(defaults, "defaults", "expected a list, found " .. tree.describe(defaults))
  end
  for _, node in ipairs(defaults.items or {}) do
    table.insert(opened.entries, { node = node, list = "defaults", is_self = node.value == "_self_" })
  end
end

---@param reader jobrun.Reader
---@param opened jobrun.File It has its entries.
local function sum_up_entries(reader, opened)
  local parts, has_self = opened.layer.parts, false
  for _, entry in ipairs(opened.entries) do
    if entry.is_self and has_self then
      opened.is_whole = false
      reader.problems:add_at(entry.node, entry.list, "_self_ is there twice; remove one")
    elseif entry.is_self then
      has_self = true
      table.insert(parts, "own")
    elseif entry.base then
      opened.has_groups = opened.has_groups or entry.base.has_groups
      opened.dialect = entry.base.dialect or opened.dialect
      table.insert(parts, entry.base.layer)
    end
  end
  if not has_self then
    table.insert(parts, "own")
  end
  opened.dialect = dialect_in(opened.root) or opened.dialect
end

---Reads a file, and the bases that it names by their paths.
---@param reader jobrun.Reader
---@param path string
---@param approach jobrun.Approach
---@return jobrun.File|false
function layers.open(reader, path, approach)
  local real = fs.absolute(path)
  local key = ("%s %s %s"):format(approach.forced_dialect or approach.dialect, approach.is_chosen, real)
  if reader.files[key] ~= nil then
    return reader.files[key]
  end
  reader.count, reader.files[key] = reader.count + 1, false
  if not approach.is_chosen then
    modules.search_in((fs.split(path)))
  end
  local root = read_content(reader, path, approach)
  if not root then
    return false
  end
  local is_hydras, fields = root.source.dialect ~= nil, root.fields or {}
  local opened = { path = path, real = real, root = root, own = root, entries = {}, has_groups = is_hydras }
  opened.is_whole, opened.layer = true, { file = opened, parts = {} }
  -- In a group of Hydra's, `extends` is a key like any other.
  local lists =
    { extends = not (is_hydras and approach.is_chosen) and fields.extends, defaults = is_hydras and fields.defaults }
  if lists.extends or lists.defaults then
    opened.own = tree.without(root, lists)
  end
  local extends = approach.extends or lists.extends
  if extends and not tree.is_absent(extends) and not extends.may_be_list then
    table.insert(reader.chain, opened)
    add_extends(reader, opened, extends, approach)
    table.remove(reader.chain)
  end
  if lists.defaults then
    add_defaults(reader, opened, lists.defaults)
  end
  sum_up_entries(reader, opened)
  reader.files[key] = opened
  return opened
end

---@param reader jobrun.Reader
---@param path string
---@param approach jobrun.Approach Its `extends` is relative to the working directory.
---@return jobrun.File
function layers.open_config(reader, path, approach)
  modules.search_in((fs.split(path)))
  modules.search_in(".")
  local config = layers.open(reader, path, approach)
  reader.problems:raise_any()
  return config --[[@as jobrun.File]]
end

---One file's own keys, where they were put.
---@class jobrun.Contribution
---@field root jobrun.Node
---@field choice? string

---@class jobrun.Stacking
---@field problems jobrun.Problems
---@field contributions jobrun.Contribution[]
---@field wholes table<jobrun.Layer, jobrun.Node>
---@field uncopied table<string, jobrun.Uncopied>
---@field work integer Keys that merging has passed over.

---@param stacking jobrun.Stacking
---@param under? jobrun.Node
---@param over jobrun.Node
---@param watch jobrun.MergeWatcher
---@return jobrun.Node
local function lay_over(stacking, under, over, watch)
  if not under then
    return over
  end
  stacking.work = stacking.work + #under.keys + tree.measure(over)
  if stacking.work > MOST_WORK then
    local message = ("merging takes more than %d steps, which is the limit"):format(MOST_WORK)
    stacking.problems:raise_at(over, "extends", message)
  elseif over.source.dialect then
    return hydra_merge.trees(under, over, stacking.problems)
  end
  return merge.trees(under, over, watch)
end

---@param stacking jobrun.Stacking
---@param layer jobrun.Layer
---@return jobrun.Node
local function contribute(stacking, layer)
  local root, package = layer.file.own, layer.package or {}
  for index = #package, 1, -1 do
    local holder = tree.map(root)
    tree.put(holder, package[index], root)
    root = holder
  end
  table.insert(stacking.contributions, { root = root, choice = layer.choice })
  root.source.layer = #stacking.contributions
  return root
end

---@param stacking jobrun.Stacking
---@param merged? jobrun.Node
---@param layer jobrun.Layer
---@return jobrun.Node
local function stack(stacking, merged, layer)
  for _, part in ipairs(layer.parts) do
    if part == "own" then
      local own = contribute(stacking, layer)
      if own.source.dialect then
        hydra_reuse.check(stacking.uncopied, merged, layer, stacking.problems)
      end
      merged = lay_over(stacking, merged, own, lint.watch_new_keys(own, stacking.problems))
    elseif part.is_spread then
      merged = stack(stacking, merged, part --[[@as jobrun.Layer]])
    else
      if not stacking.wholes[part] then
        local whole = tree.copy(stack(stacking, nil, part --[[@as jobrun.Layer]]))
        whole.source, whole.line = part.file.root.source, nil
        stacking.wholes[part] = whole
      end
      merged =
        lay_over(stacking, merged, stacking.wholes[part], lint.watch_shared_base(part.file.path, stacking.problems))
    end
  end
  return assert(merged)
end

---@param top jobrun.Layer
---@param problems jobrun.Problems
---@return jobrun.Node merged
---@return jobrun.Contribution[] contributions In the order of their layers.
function layers.merge(top, problems)
  local stacking = { problems = problems, contributions = {}, wholes = {}, uncopied = {}, work = 0 }
  local merged = tree.copy(stack(stacking, nil, top))
  merged.source, merged.line = top.file.root.source, nil
  return merged, stacking.contributions
end

return layers
