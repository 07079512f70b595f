-- Reads a description and the files that it extends, and merges them.
local file = require "jobrun.internal.data.file"
local fs = require "jobrun.internal.base.fs"
local limits = require "jobrun.internal.base.limits"
local lint = require "jobrun.internal.config.lint"
local merge = require "jobrun.internal.config.merge"
local modules = require "jobrun.internal.config.modules"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"

local layers = {}

---@class jobrun.LayerLoading
---@field problems jobrun.Problems
---@field files jobrun.Node[] Each file's own keys, bases first.
---@field merged table<string, jobrun.Node|false> By real path; false if it could not be read.
---@field chain {path: string, real: string}[] The files that are being read.
---@field count integer
---@field nodes integer
---@field work integer Keys that merging has passed over.
---@field top_extends? jobrun.Node From the command line.

-- Room for a hundred levels over a base as large as any in use.
local MOST_WORK = 10 * limits.nodes

---@type fun(loading: jobrun.LayerLoading, path: string): jobrun.Node|false
local load_file

---@param loading jobrun.LayerLoading
---@param path string
---@return string? cycle
local function cycle_through(loading, path)
  local real, names = fs.absolute(path), {}
  for _, link in ipairs(loading.chain) do
    if #names > 0 or link.real == real then
      names[#names + 1] = link.path
    end
  end
  if #names == 0 then
    return nil
  end
  return table.concat(names, " -> ") .. " -> " .. path
end

---@param loading jobrun.LayerLoading
---@param entry jobrun.Node
---@param folder string
---@return jobrun.Node|false|nil
local function load_base(loading, entry, folder)
  local problems, name = loading.problems, entry.value
  if type(name) ~= "string" or name == "" then
    return problems:add_at(entry, "extends", "expected a file or a list of files, found " .. tree.describe(entry))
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
  local cycle = cycle_through(loading, path)
  if cycle then
    problems:raise_at(entry, "extends", "the files form a cycle: " .. cycle)
  elseif loading.count >= limits.files then
    problems:raise_at(entry, "extends", ("more than %d files, which is the limit"):format(limits.files))
  end
  return load_file(loading, path)
end

---@param loading jobrun.LayerLoading
---@param under? jobrun.Node
---@param over jobrun.Node
---@param watch jobrun.MergeWatcher
---@return jobrun.Node
local function lay_over(loading, under, over, watch)
  if under then
    loading.work = loading.work + #under.keys + tree.measure(over)
  end
  if loading.work > MOST_WORK then
    loading.problems:raise_at(
      over,
      "extends",
      ("merging takes more than %d steps, which is the limit"):format(MOST_WORK)
    )
  end
  return under and merge.trees(under, over, watch) or over
end

---@param loading jobrun.LayerLoading
---@param source jobrun.Source
---@return jobrun.Node?
local function read_map(loading, source)
  local problems = loading.problems
  local root, problem = user_error.catch(file.read, source, problems.warn)
  if not root then
    return problems:add(problem or "")
  elseif tree.is_absent(root) or (root.items and #root.items == 0) then
    root = tree.map(root)
  elseif not root.keys then
    return problems:add_at(root, "", "expected a map of keys, as in `lr: 0.1`, found " .. tree.describe(root))
  end
  loading.nodes = loading.nodes + tree.measure(root)
  if loading.nodes > limits.nodes then
    problems:raise_at(root, "", "together the files have " .. tree.TOO_MANY)
  end
  lint.check_file(root, problems)
  return root
end

function load_file(loading, path)
  local real = fs.absolute(path)
  if loading.merged[real] ~= nil then
    return loading.merged[real]
  end
  loading.count = loading.count + 1
  local folder = fs.split(path)
  modules.search_in(folder)
  local source = { name = path, layer = 0 }
  local root = read_map(loading, source)
  loading.merged[real] = false
  if not root then
    return false
  end

  local extends = root.fields.extends
  if #loading.chain == 0 and loading.top_extends then
    extends, folder = loading.top_extends, "."
  end
  local entries = {}
  if extends and not tree.is_absent(extends) and not extends.may_be_list then
    entries = extends.items or { extends }
  end
  local merged
  table.insert(loading.chain, { path = path, real = real })
  for _, entry in ipairs(entries) do
    local base = load_base(loading, entry, folder)
    if base then
      merged = lay_over(loading, merged, base, lint.watch_shared_base(entry.value, loading.problems))
    end
  end
  table.remove(loading.chain)

  table.insert(loading.files, root)
  source.layer = #loading.files
  local own = root.fields.extends and tree.without(root, { extends = true }) or root
  merged = tree.copy(lay_over(loading, merged, own, lint.watch_new_keys(root, loading.problems)))
  merged.source, merged.line = source, nil
  loading.merged[real] = merged
  return merged
end

---@param path string
---@param top_extends? jobrun.Node In place of the file's own `extends`; relative to the working directory.
---@param problems jobrun.Problems
---@return jobrun.Node merged
---@return jobrun.Node[] files Each file's own keys, in the order of their layers.
function layers.load(path, top_extends, problems)
  modules.search_in((fs.split(path)))
  modules.search_in(".")
  ---@type jobrun.LayerLoading
  local loading = {
    problems = problems,
    files = {},
    merged = {},
    chain = {},
    count = 0,
    nodes = 0,
    work = 0,
    top_extends = top_extends,
  }
  local merged = load_file(loading, path)
  problems:raise_any()
  return assert(merged or nil), loading.files
end

return layers
