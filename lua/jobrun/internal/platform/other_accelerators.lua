-- Signs of accelerators that jobrun can't count.
local fs = require "jobrun.internal.base.fs"

local SIGNS = {
  { maker = "AMD's", device = "/dev/kfd", variables = "ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES" },
  { maker = "Intel's", device = "/dev/accel/accel0", variables = "ZE_AFFINITY_MASK HABANA_VISIBLE_DEVICES" },
  { maker = "Amazon's", device = "/dev/neuron0", variables = "NEURON_RT_VISIBLE_CORES" },
  { maker = "Google's", device = "/dev/accel0", variables = "TPU_NAME TPU_ACCELERATOR_TYPE" },
  { maker = "Huawei's", device = "/dev/davinci0", variables = "ASCEND_RT_VISIBLE_DEVICES" },
}

---@return string? found As in "AMD's (/dev/kfd)".
return function()
  for _, sign in ipairs(SIGNS) do
    local found = fs.kind(sign.device) and sign.device
    for name in sign.variables:gmatch("%S+") do
      found = found or (os.getenv(name) or "") ~= "" and name or nil
    end
    if found then
      return ("%s (%s)"):format(sign.maker, found)
    end
  end
  return nil
end
