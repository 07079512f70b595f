-- How a run's values came about, so that a resume can work them out again. docs/runs.md has the format.
local keypath = require "jobrun.internal.data.keypath"
local lazy = require "jobrun.internal.base.lazy"
local plain = require "jobrun.internal.data.plain"
local text = require "jobrun.internal.base.text"
local tree = require "jobrun.internal.data.tree"
local user_error = require "jobrun.internal.base.user_error"

local stored_groups = lazy "jobrun.internal.config.groups.stored"

local record = {}

local FORMAT = 1
local SOURCE = { name = "record", layer = 0 }

---@class jobrun.Record
---@field templates {path: string[], node: jobrun.Node, dialect: string?}[] Each before those inside it. `command` is one whole.
---@field inputs table<string, jobrun.Node> What they read outside the description, as in "env:HOME".
---@field configured? string[] The keys that `configure` is known to have set; absent if the job has none.
---@field groups? jobrun.Node The choices, as config/groups/stored.lua writes them.
---@field is_guess? boolean

---@param path string[]
---@param key string
---@return string[]
local function below(path, key)
  local longer = table.move(path, 1, #path, 1, {})
  longer[#path + 1] = key
  return longer
end

---@param place jobrun.Place
---@param path string[]
---@param found table
local function collect_templates(place, path, found)
  local node = place.is_default and place.declared.option.default or place.node
  if node and tree.is_template(node) and place.content and not tree.is_template(place.content) then
    table.insert(found, { path = path, node = node, dialect = node.source.dialect })
  end
  for _, key in ipairs(text.sorted_keys(place.children or {})) do
    if #path > 0 or key ~= "command" then
      collect_templates(place.children[key], below(path, key), found)
    end
  end
end

---@param node jobrun.Node
---@param name? string
---@param found string[]
local function collect_configured(node, name, found)
  if tree.layer(node) ~= math.maxinteger then
    return
  elseif not (node.keys and node.keys[1]) then
    return table.insert(found, name)
  end
  for _, key in ipairs(node.keys) do
    collect_configured(node.fields[key], name and name .. "." .. key or key, found)
  end
end

---@param node jobrun.Node
---@return jobrun.Node copy Each number is the text that it was written as.
local function as_words(node)
  if node.items then
    local list = tree.list(node)
    for index, item in ipairs(node.items) do
      list.items[index] = as_words(item)
    end
    return list
  end
  return node.text and tree.literal(node.text, node) or node
end

---@param resolver jobrun.Resolver The one that ran before `configure`.
---@param run jobrun.Run
---@return jobrun.Record
function record.of(resolver, run)
  local made = { templates = {}, inputs = resolver.inputs, configured = run.hooks.configure and {} }
  collect_templates(resolver.root, {}, made.templates)
  local written, composition = run.written_command, run.description.composition
  made.groups = composition and stored_groups.record(composition)
  if written and select(4, tree.measure(written)) and not tree.same(written, run.tree.fields.command) then
    table.insert(made.templates, { path = { "command" }, node = as_words(written), dialect = written.source.dialect })
  end
  if run.hooks.configure then
    for _, key in ipairs(run.tree.keys) do
      collect_configured(run.tree.fields[key], key, made.configured)
    end
  end
  return made
end

---@param node jobrun.Node
---@param path string[]
---@param found table
local function collect_written(node, path, found)
  if not select(4, tree.measure(node)) then
    return
  elseif tree.is_template(node) or #path == 1 and path[1] == "command" then
    return table.insert(found, { path = path, node = node })
  end
  for index, item in ipairs(node.items or {}) do
    collect_written(item, below(path, tostring(index)), found)
  end
  for _, key in ipairs(node.keys or {}) do
    collect_written(node.fields[key], below(path, key), found)
  end
end

---For a run that has none: what its files say today. Each template is checked against the stored values before it is used.
---@param files? jobrun.Node
---@param declarations jobrun.Declarations
---@param status jobrun.Status
---@return jobrun.Record
function record.guess(files, declarations, status)
  local guessed = { templates = {}, inputs = {}, is_guess = true }
  for _, option in ipairs(declarations.options) do
    if option.default and not (files and keypath.get(files, option.name)) then
      collect_written(option.default, keypath.split(option.name), guessed.templates)
    end
  end
  if files then
    collect_written(tree.without(files, { options = true, sweep = true, hooks = true }), {}, guessed.templates)
  end
  for _, name in ipairs { "dir", "world_size" } do
    guessed.inputs["run:" .. name] = status[name] and tree.literal(status[name], { source = SOURCE })
  end
  for _, hook in ipairs(status.hooks or {}) do
    if hook == "configure" then
      guessed.configured = {}
    end
  end
  return guessed
end

---@param made jobrun.Record
---@return jobrun.Node? node Nil if there is nothing to record.
function record.to_node(made)
  if #made.templates == 0 and not made.configured and not made.groups then
    return nil
  end
  local root = tree.copy(plain.to_trusted_node({ format = FORMAT }, SOURCE))
  local templates, inputs = tree.list(root), tree.map(root)
  for index, template in ipairs(made.templates) do
    templates.items[index] =
      tree.copy(plain.to_trusted_node({ key = template.path, dialect = template.dialect }, SOURCE))
    tree.put(templates.items[index], "written", template.node)
  end
  for _, name in ipairs(text.sorted_keys(made.inputs)) do
    if utf8.len(name) then
      tree.put(inputs, name, made.inputs[name])
    end
  end
  tree.put(root, "templates", templates)
  tree.put(root, "inputs", inputs)
  if made.configured then
    tree.put(root, "configured", plain.to_trusted_node(plain.list(made.configured), SOURCE))
  end
  if made.groups then
    tree.put(root, "groups", made.groups)
  end
  return root
end

---@param node? jobrun.Node
---@return string[]?
local function texts_of(node)
  if not (node and node.items) then
    return nil
  end
  local texts = {}
  for index, item in ipairs(node.items) do
    if type(item.value) ~= "string" then
      return nil
    end
    texts[index] = item.value
  end
  return texts
end

---@param node jobrun.Node
---@return jobrun.Record? record Nil if it is damaged.
function record.from_node(node)
  local fields = node.fields or {}
  local format = (fields.format or {}).value
  if math.type(format) and format > FORMAT then
    user_error.raise("%s is of format %d, which a later jobrun wrote; upgrade this one", node.source.name, format)
  end
  local stored = {
    templates = {},
    inputs = (fields.inputs or {}).fields,
    configured = texts_of(fields.configured),
    groups = fields.groups,
  }
  for index, item in ipairs((fields.templates or {}).items or {}) do
    local path, written = texts_of((item.fields or {}).key), (item.fields or {}).written
    if not (path and path[1] and written) then
      return nil
    end
    stored.templates[index] = { path = path, node = written, dialect = (item.fields.dialect or {}).value }
  end
  if format ~= FORMAT or not stored.inputs then
    return nil
  end
  return stored
end

return record
