-- Keeps the ranks' copies of a model alike.
local call_options = require "jobrun.internal.base.call_options"
local distinct = require("jobrun.internal.nn.parameters").distinct
local tensor = require "jobrun.tensor"

---@class jobrun.DataParallel
---@field private comm jobrun.Comm
---@field private flat jobrun.Tensor Every gradient, then the loss and the number of items.
---@field private slots table<jobrun.Parameter, jobrun.Tensor> Each gradient's part of `flat`.
local DataParallel = {}
DataParallel.__index = DataParallel

---Replaces each rank's gradients with their mean over the items of all ranks, in one collective.
---@param items? integer How many items this rank's gradients are the mean of; it may be 0.
---@param loss? number This rank's mean loss.
---@return number loss The mean over all items.
function DataParallel:average_gradients(items, loss)
  if type(items) == "number" and (items < 0 or items ~= items) then
    error("average_gradients takes this rank's number of items, from 0, and then its loss", 2)
  end
  local flat = self.flat
  local last = flat:numel()
  flat:set(last - 1, loss or 0):set(last, 1)
  if self.comm.size == 1 then
    return flat:get(last - 1)
  end
  -- The job, or another data_parallel, may have given a parameter a new gradient tensor.
  for parameter, slot in pairs(self.slots) do
    if parameter.grad ~= slot then
      slot:copy_(parameter.grad)
    end
  end
  self.comm:allreduce(flat:mul_(items or 1))
  local total = flat:get(last)
  flat:div_(total > 0 and total or 1)
  for parameter, slot in pairs(self.slots) do
    if parameter.grad ~= slot then
      parameter.grad:copy_(slot)
    end
  end
  return flat:get(last - 1)
end

---Collective. Gives every rank rank 0's parameters, and moves the gradients into one tensor.
---@param model jobrun.Layer
---@param comm jobrun.Comm
---@return jobrun.DataParallel
return function(model, comm, ...)
  call_options.refuse_spare("nn.data_parallel", ...)
  if type(model) ~= "table" or not model.named_parameters or type(comm) ~= "table" or not comm.allreduce then
    error("nn.data_parallel takes a model and a communicator, such as ctx.comm", 2)
  end
  local parameters, count = distinct(model:named_parameters()), 0
  local first = parameters[1]
  if not first then
    error("nn.data_parallel: the model has no parameters", 2)
  end
  for _, parameter in ipairs(parameters) do
    if parameter.value:dtype() ~= first.value:dtype() or parameter.value:device() ~= first.value:device() then
      error(
        ("nn.data_parallel: %s is %s, but %s is %s"):format(first.name, first.value, parameter.name, parameter.value),
        2
      )
    end
    comm:broadcast(parameter.value, 0)
    count = count + parameter.value:numel()
  end
  local flat, next_row = tensor.zeros({ count + 2 }, first.value:dtype(), first.value:device()), 1
  local slots = {}
  for _, parameter in ipairs(parameters) do
    parameter.grad = flat:rows(next_row, parameter.value:numel()):view(parameter.value:shape()):copy_(parameter.grad)
    slots[parameter] = parameter.grad
    next_row = next_row + parameter.value:numel()
  end
  return setmetatable({ comm = comm, flat = flat, slots = slots }, DataParallel)
end
