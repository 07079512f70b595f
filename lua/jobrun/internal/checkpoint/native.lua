-- Checkpoints for jobrun.h, where a state is a set of named tensors that the network has made.
local file = require "jobrun.internal.checkpoint.file"
local series = require "jobrun.internal.checkpoint.series"
local spelling = require "jobrun.internal.base.spelling"
local tensor = require "jobrun.tensor"
local text = require "jobrun.internal.base.text"

---@alias jobrun.NamedTensors table<string, jobrun.Tensor>

---@param state any
---@param name string Dots may stand inside its keys, or between them.
---@return any
local function look_up(state, name)
  if type(state) ~= "table" then
    return nil
  end
  local found = state[name]
  for dot in name:gmatch("()%.") do
    local key = name:sub(1, dot - 1)
    found = found or look_up(state[key] or state[tonumber(key)], name:sub(dot + 1))
  end
  return found
end

---@param wanted jobrun.NamedTensors
---@param state any
---@param path string For messages.
local function check_fit(wanted, state, path)
  for _, name in ipairs(text.sorted_keys(wanted)) do
    local found = look_up(state, name)
    if not tensor.is_tensor(found) then
      local keys = {}
      for key in pairs(type(state) == "table" and state or {}) do
        table.insert(keys, tostring(key))
      end
      error(("%s has no tensor %s%s"):format(path, text.quote(name), spelling.hint(name, keys)), 0)
    end
    local stored, own = table.concat(found:shape(), ", "), table.concat(wanted[name]:shape(), ", ")
    if stored ~= own then
      error(("%s has %s with the shape [%s], and the network's is [%s]"):format(path, text.quote(name), stored, own), 0)
    end
  end
end

---@param wanted jobrun.NamedTensors
---@param state any
local function fill(wanted, state)
  for name, own in pairs(wanted) do
    own:copy_(look_up(state, name))
  end
end

---@param ctx jobrun.Context
---@return table<string, function> calls By the names in jobrun.h.
return function(ctx)
  local calls, steps = { write_checkpoint = file.write }, series.of_run(ctx)

  function calls.save_step(step, shared, own)
    steps:save(step, shared, next(own) and own or nil)
  end

  function calls.load_latest(shared, own)
    local saved = steps:latest()
    if not saved then
      return -1, false
    end
    own = saved.own and own or {}
    check_fit(shared, saved.state, saved.path)
    check_fit(own, saved.own, ("rank %d's part of %s"):format(ctx.rank, saved.path))
    fill(shared, saved.state)
    fill(own, saved.own)
    return saved.step, saved.own ~= nil
  end

  function calls.read_checkpoint(path, wanted)
    local state = file.read(path)
    check_fit(wanted, state, path)
    fill(wanted, state)
  end

  return calls
end
