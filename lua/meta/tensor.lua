---@meta jobrun.tensor
-- docs/tensors.md is the reference. Lua arguments count from 1; indices held in tensors from 0.

---@alias jobrun.Shape integer[]|integer

---@class jobrun.Tensor
local Tensor = {} -- luacheck: ignore 241

---@return integer[]
function Tensor:shape() end

---@return string
function Tensor:dtype() end

---@return string
function Tensor:device() end

---@return integer
function Tensor:numel() end

---@param index integer Flat.
---@return number
function Tensor:get(index) end

---@param index integer Flat.
---@param value number
---@return jobrun.Tensor self
function Tensor:set(index, value) end

---@param value number
---@return jobrun.Tensor self
function Tensor:fill(value) end

---@return number[] flat
function Tensor:totable() end

---@return string
function Tensor:tobytes() end

---The tensor itself, if it has that device and dtype already.
---@param ... string A device, a dtype, or both.
---@return jobrun.Tensor
function Tensor:to(...) end

---@return jobrun.Tensor
function Tensor:clone() end

---@param source jobrun.Tensor As many elements, of any dtype.
---@return jobrun.Tensor self
function Tensor:copy_(source) end

---Shares the elements.
---@param shape jobrun.Shape One size may be -1.
---@return jobrun.Tensor
function Tensor:view(shape) end

---Shares the elements.
---@param first integer
---@param count integer
---@return jobrun.Tensor
function Tensor:rows(first, count) end

---@param indices jobrun.Tensor int64.
---@param out? jobrun.Tensor
---@return jobrun.Tensor
function Tensor:gather_rows(indices, out) end

---@param seed integer
---@param low? number
---@param high? number
---@return jobrun.Tensor self
function Tensor:uniform_(seed, low, high) end

---@param seed integer
---@param mean? number
---@param deviation? number
---@return jobrun.Tensor self
function Tensor:normal_(seed, mean, deviation) end

---@return number
function Tensor:mean() end

---@alias jobrun.Unary fun(self: jobrun.Tensor, out?: jobrun.Tensor): jobrun.Tensor
---@alias jobrun.Binary fun(self: jobrun.Tensor, other: jobrun.Tensor|number, out?: jobrun.Tensor): jobrun.Tensor

---A number without `dim`, and a tensor with it.
---@alias jobrun.Reduction fun(self: jobrun.Tensor, dim?: integer, out?: jobrun.Tensor): any

---A name that ends in "_" works in place.
---@class jobrun.Tensor
---@field abs jobrun.Unary
---@field abs_ jobrun.Unary
---@field exp jobrun.Unary
---@field exp_ jobrun.Unary
---@field log jobrun.Unary
---@field log_ jobrun.Unary
---@field sqrt jobrun.Unary
---@field sqrt_ jobrun.Unary
---@field tanh jobrun.Unary
---@field tanh_ jobrun.Unary
---@field add jobrun.Binary
---@field add_ jobrun.Binary
---@field sub jobrun.Binary
---@field sub_ jobrun.Binary
---@field mul jobrun.Binary
---@field mul_ jobrun.Binary
---@field div jobrun.Binary
---@field div_ jobrun.Binary
---@field minimum jobrun.Binary
---@field minimum_ jobrun.Binary
---@field maximum jobrun.Binary
---@field maximum_ jobrun.Binary
---@field eq jobrun.Binary
---@field eq_ jobrun.Binary
---@field where_positive jobrun.Binary
---@field where_positive_ jobrun.Binary
---@field sum jobrun.Reduction
---@field min jobrun.Reduction
---@field max jobrun.Reduction
---@field argmax jobrun.Reduction

local tensor = {}

---@param shape jobrun.Shape
---@param dtype? string
---@param device? string
---@return jobrun.Tensor
function tensor.zeros(shape, dtype, device) end

---@param shape jobrun.Shape
---@param dtype? string
---@param device? string
---@return jobrun.Tensor
function tensor.ones(shape, dtype, device) end

---@param numbers table Nested lists.
---@param dtype? string
---@param device? string
---@return jobrun.Tensor
function tensor.from(numbers, dtype, device) end

---@param bytes string
---@param dtype? string
---@param device? string
---@return jobrun.Tensor
function tensor.from_bytes(bytes, dtype, device) end

---@param path string
---@return jobrun.Tensor? bytes
---@return string? message
function tensor.from_gzip(path) end

---@param value any
---@return boolean
function tensor.is_tensor(value) end

---@param count integer
---@param seed integer
---@return jobrun.Tensor
function tensor.randperm(count, seed) end

---@param a jobrun.Tensor
---@param b jobrun.Tensor
---@param options? {out: jobrun.Tensor?, transpose_a: boolean?, transpose_b: boolean?, accumulate: boolean?}
---@return jobrun.Tensor
function tensor.matmul(a, b, options) end

---@class jobrun.PatchOptions
---@field kernel_size jobrun.Pair
---@field stride? jobrun.Pair
---@field padding? jobrun.Pair
---@field output_size? jobrun.Pair For fold.
---@field out? jobrun.Tensor

---@param images jobrun.Tensor
---@param options jobrun.PatchOptions
---@return jobrun.Tensor
function tensor.unfold(images, options) end

---@param columns jobrun.Tensor
---@param options jobrun.PatchOptions
---@return jobrun.Tensor
function tensor.fold(columns, options) end

---@param logits jobrun.Tensor
---@param labels jobrun.Tensor
---@param grad? jobrun.Tensor
---@return number loss
---@return jobrun.Tensor grad
function tensor.cross_entropy(logits, labels, grad) end

---@param parameter jobrun.Tensor
---@param grad jobrun.Tensor
---@param exp_avg jobrun.Tensor
---@param exp_avg_sq jobrun.Tensor
---@param settings {lr: number, beta1: number, beta2: number, eps: number, weight_decay: number, step: integer}
---@return jobrun.Tensor parameter
function tensor.adamw_(parameter, grad, exp_avg, exp_avg_sq, settings) end

return tensor
