-- PyTorch stores counts and settings as numbers or as tensors of one element, depending on its version.
local tensor = require "jobrun.tensor"

local one_element = {}

---@param value any
---@return any value The element of such a tensor; anything else as it is.
function one_element.unwrap(value)
  if tensor.is_tensor(value) and value:numel() == 1 then
    return value:get(1)
  end
  return value
end

return one_element
