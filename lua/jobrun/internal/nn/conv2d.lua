-- A convolution as a matrix product with the image's patches.
local Layer = require "jobrun.internal.nn.layer"
local call_options = require "jobrun.internal.base.call_options"
local tensor = require "jobrun.tensor"
local uses = require "jobrun.internal.nn.uses"

---@alias jobrun.Pair integer|integer[] One size for both, or { height, width }.

---@class jobrun.Conv2dOptions: jobrun.LayerOptions
---@field kernel_size jobrun.Pair
---@field stride? jobrun.Pair Default 1.
---@field padding? jobrun.Pair Default 0.

---@class jobrun.Conv2d: jobrun.Layer
---@field weight jobrun.Parameter [out, in, kernel height, kernel width]
---@field bias? jobrun.Parameter [out]
---@field in_channels integer
---@field out_channels integer
---@field kernel_size integer[]
---@field stride integer[]
---@field padding integer[]
---@field private input_shape integer[]
local Conv2d = Layer.subclass()

---@param size integer[] The input's { height, width }.
---@return integer[]
function Conv2d:output_size(size)
  if #size ~= 2 then
    error("conv2d: output_size takes the input's { height, width }", 2)
  end
  local result = {}
  for side = 1, 2 do
    result[side] = (size[side] + 2 * self.padding[side] - self.kernel_size[side]) // self.stride[side] + 1
    if result[side] < 1 then
      local message = "conv2d: kernel_size %dx%d is larger than the %dx%d input with padding %dx%d"
      error(
        message:format(self.kernel_size[1], self.kernel_size[2], size[1], size[2], self.padding[1], self.padding[2]),
        2
      )
    end
  end
  return result
end

---@private
---@param out jobrun.Tensor
---@param output_size? integer[]
---@return table
function Conv2d:patches(out, output_size)
  return {
    kernel_size = self.kernel_size,
    stride = self.stride,
    padding = self.padding,
    out = out,
    output_size = output_size,
  }
end

---@param input jobrun.Tensor [N, in, H, W]
---@return jobrun.Tensor
function Conv2d:forward(input)
  local shape = Layer.shape_of_input("conv2d", input, 4, self.in_channels)
  local height, width = table.unpack(self:output_size { shape[3], shape[4] })
  local taps = self.in_channels * self.kernel_size[1] * self.kernel_size[2]
  local columns = tensor.unfold(input, self:patches(self:buffer("columns", { shape[1], taps, height * width }, input)))
  local output = self:buffer("output", { shape[1], self.out_channels, height * width }, input)
  self.saved, self.input_shape = columns, shape
  tensor.matmul(self.weight.value:view { self.out_channels, taps }, columns, { out = output })
  if self.bias then
    output:add_(self.bias.value:view { self.out_channels, 1 })
  end
  return output:view { shape[1], self.out_channels, height, width }
end
uses.track(Conv2d)

---@param grad jobrun.Tensor
---@param wants_input? boolean
---@return jobrun.Tensor?
function Conv2d:backward(grad, wants_input)
  Layer.refuse_options(wants_input)
  local columns, weight, bias = self:from_forward(), self.weight, self.bias
  local count, taps, positions = table.unpack(columns:shape())
  local channels, shape = self.out_channels, self.input_shape
  grad = grad:view { count, channels, positions }
  if weight.requires_grad then
    tensor.matmul(grad, columns, { transpose_b = true, accumulate = true, out = weight.grad:view { channels, taps } })
  end
  if bias and bias.requires_grad then
    local per_image = grad:sum(3, self:buffer("per image", { count, channels }, grad))
    bias.grad:add_(per_image:sum(1, self:buffer("bias", { channels }, grad)))
  end
  if wants_input == false then
    return nil
  end
  local spread = self:buffer("spread", { count, taps, positions }, grad)
  tensor.matmul(weight.value:view { channels, taps }, grad, { transpose_a = true, out = spread })
  return tensor.fold(spread, self:patches(self:buffer("grad", shape, grad), { shape[3], shape[4] }))
end

---@param name string
---@param value any
---@param least integer
---@return integer[]
local function pair(name, value, least)
  local is_pair = type(value) == "table" and #value == 2 and next(call_options.beside_list(value)) == nil
  local sides = is_pair and { value[1], value[2] } or { value, value }
  for side = 1, 2 do
    sides[side] = type(sides[side]) == "number" and math.tointeger(sides[side])
    if not sides[side] or sides[side] < least then
      error(("nn.conv2d: %s must be an integer from %d, or { height, width }"):format(name, least), 3)
    end
  end
  return sides
end

---@param in_channels integer
---@param out_channels integer
---@param options jobrun.Conv2dOptions
---@return jobrun.Conv2d
return function(in_channels, out_channels, options, ...)
  Layer.check_arguments(
    "conv2d",
    { in_channels, out_channels },
    options,
    " kernel_size stride padding bias dtype device ",
    ...
  )
  local kernel = pair("kernel_size", options.kernel_size, 1)
  local self = Layer.instance(Conv2d, {
    in_channels = in_channels,
    out_channels = out_channels,
    kernel_size = kernel,
    stride = pair("stride", options.stride or 1, 1),
    padding = pair("padding", options.padding or 0, 0),
  })
  local fan_in = in_channels * kernel[1] * kernel[2]
  self.weight = self:add_parameter("weight", { out_channels, in_channels, kernel[1], kernel[2] }, fan_in, options)
  if options.bias ~= false then
    self.bias = self:add_parameter("bias", { out_channels }, fan_in, options)
  end
  return self
end
