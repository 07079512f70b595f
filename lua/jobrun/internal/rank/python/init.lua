-- What `ctx:python()` returns.
local backend = require "jobrun.internal.rank.backend"
local codec = require "jobrun.internal.rank.python.codec"
local config_types = require "jobrun.internal.rank.python.config_types"
local handle = require "jobrun.internal.rank.python.handle"
local plain = require "jobrun.internal.data.plain"
local session = require "jobrun.internal.rank.python.session"

---@class jobrun.Python
local python = {}

---The rank's own facts, which hold whatever a hook does to `ctx`.
---@type {world: jobrun.Comm, device: string, backend: string, seed: integer}
local own

---@param name string
---@param value any
local function check_no_colon(name, value)
  if rawequal(value, python) then
    error(("python.%s is no method; call it with a dot"):format(name), 3)
  end
end

---A module: from where Lua modules are searched, then from Python's own path.
---@param name string
---@return any
function python.import(name)
  check_no_colon("import", name)
  if type(name) ~= "string" then
    error("python.import: expected a module's name, found " .. type(name), 2)
  end
  return (handle.perform("import", name))
end

---Collective. Takes the rank's GPU, joins PyTorch's process group, and seeds `random`, NumPy and PyTorch.
function python.init_torch()
  handle.perform("init_torch", own.device, own.backend, own.seed, own.world.rank, own.world.size)
  -- Rank 0 holds the store that the others may still be reading.
  own.world:barrier()
end

---As a call's last argument: keyword arguments.
---@param values table<string, any>
---@return table
function python.kwargs(values)
  check_no_colon("kwargs", values)
  if type(values) ~= "table" or type(plain.layout(values)) ~= "table" then
    error("python.kwargs: expected values by name, as in { lr = 0.1 }", 2)
  end
  return setmetatable({ values = values }, codec.Keywords)
end

---For a `for` loop. None is `jobrun.null`.
---@param iterable any
---@return fun(): any next
---@return nil
---@return nil
---@return any iterator For the loop to close.
function python.iter(iterable)
  check_no_colon("iter", iterable)
  local iterator = handle.perform("iter", iterable)
  local function next_item()
    return handle.perform("next", iterator)[1]
  end
  return next_item, nil, nil, iterator
end

---@param object any
---@param key any As in Python, so an index counts from 0.
---@return any
function python.getitem(object, key)
  check_no_colon("getitem", object)
  return (handle.perform("getitem", object, key))
end

---@param object any A handle.
---@param key any
---@param value any
function python.setitem(object, key, value)
  check_no_colon("setitem", object)
  if getmetatable(object) ~= codec.Handle then
    error("python.setitem: expected a handle; a list or a dict is a copy, unless it comes from python.ref", 2)
  end
  handle.perform("setitem", object, key, value)
end

---@param object any
---@return integer
function python.len(object)
  check_no_colon("len", object)
  return (handle.perform("len", object))
end

---An attribute as a handle, uncopied.
---@param object any
---@param name string
---@return any
function python.ref(object, name)
  check_no_colon("ref", object)
  return (handle.perform("ref", object, name))
end

---@param value any
---@param path jobrun.Path
---@return table?
local function table_at(value, path)
  for _, key in ipairs(path) do
    value = type(value) == "table" and value[key]
  end
  return type(value) == "table" and value or nil
end

---@param run jobrun.Run
---@param opt table
local function mark_pairs(run, opt)
  local single, lists = config_types.pairs_of(run)
  for _, path in ipairs(single) do
    codec.mark_as_tuple(table_at(opt, path) or {})
  end
  for _, path in ipairs(lists) do
    for _, pair in ipairs(table_at(opt, path) or {}) do
      codec.mark_as_tuple(pair)
    end
  end
end

---Starts the rank's Python. Nothing may interrupt this.
---@param ctx jobrun.Context
---@param facts jobrun.RankFacts
---@return jobrun.Python
---@return jobrun.PythonSession
return function(ctx, facts)
  local launched = facts.launched
  local uses_nccl = backend.name(launched.start.device, false, launched.run.launch) == "nccl"
  own = { world = facts.world, device = facts.device, backend = uses_nccl and "nccl" or "gloo", seed = facts.rank_seed }
  mark_pairs(launched.run, facts.opt)
  plain.list(launched.args)
  local opened = session.open(launched, ctx, facts.world)
  handle.use(opened)
  return python, opened
end
