-- Finds a model's names among those in a file, to which wrappers and trainers have added their own.
local stored_names = {}

---What torch.compile, DistributedDataParallel, FSDP, activation checkpointing and Lightning's strategies call
---the module that they wrap. A part of a model may be wrapped too, so these can stand anywhere in a name.
local WRAPPERS = {
  _orig_mod = true,
  module = true,
  _fsdp_wrapped_module = true,
  _checkpoint_wrapped_module = true,
  _forward_module = true,
}

---@param name string
---@return string
local function unwrapped(name)
  return (name:gsub("([^.]*)%.", function(part)
    return WRAPPERS[part] and "" or nil
  end))
end

---@param name string
---@param own table<string, any>
---@return string
local function bare(name, own)
  while not own[name] do
    local first, rest = name:match("^([^.]*)%.(.*)$")
    if own[unwrapped(name)] then
      return unwrapped(name)
    elseif not WRAPPERS[first] and first ~= "model" then
      break
    end
    name = rest
  end
  return name
end

---A LightningModule, say, keeps the model in an attribute of any name.
---@param names table<any, string>
---@param own table<string, any>
---@return string? prefix Unless the names fit as they are, or would under several.
local function only_prefix(names, own)
  local prefixes = {}
  for _, name in pairs(names) do
    if own[name] then
      return nil
    end
    name = unwrapped(name)
    for part, after in name:gmatch("([^.]*)%.()") do
      -- A number is a layer's place in its container.
      if part:find("^%d+$") then
        break
      elseif own[name:sub(after)] then
        prefixes[name:sub(1, after - 1)] = true
      end
    end
  end
  local prefix = next(prefixes)
  return next(prefixes, prefix) == nil and prefix or nil
end

---@param stored table Only its keys count.
---@param own table<string, any> By the model's names.
---@return table<any, string> names For each key, the model's name, or else one that the model lacks.
---@return string? prefix One that was guessed.
function stored_names.match(stored, own)
  local names = {}
  for key in pairs(stored) do
    names[key] = bare(tostring(key), own)
  end
  local prefix = only_prefix(names, own)
  if prefix then
    for key, name in pairs(names) do
      if unwrapped(name):sub(1, #prefix) == prefix then
        names[key] = unwrapped(name):sub(#prefix + 1)
      end
    end
  end
  return names, prefix
end

return stored_names
