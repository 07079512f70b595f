-- Fashion-MNIST, as batches of normalised images at the network's resolution.
local files = require "jobrun.files"
local idx = require "jobrun.datasets.idx"
local tensor = require "jobrun.tensor"

local data = {}

data.CLASSES = 10
data.HOW_TO_GET =
  "on Debian or Ubuntu run `sudo apt-get install dataset-fashion-mnist`, or set data=FOLDER to a folder with Fashion-MNIST's four .gz files"

-- Of the training images' bytes.
local MEAN, DEVIATION = 72.94, 90.02

---@class patchnet.Split
---@field size integer
---@field labels jobrun.Tensor
---@field private images jobrun.Tensor uint8 [N, H, W]
---@field private resolution integer[]
---@field private resizers? jobrun.Tensor[]
---@field private batch? jobrun.Tensor
local Split = {}
Split.__index = Split

---The matrix that resamples a side of `from` pixels to `to`, with a tent filter.
---@param from integer
---@param to integer
---@param device string
---@return jobrun.Tensor
local function resizer(from, to, device)
  local scale, rows = from / to, {}
  for row = 1, to do
    local centre, weights, total = (row - 0.5) * scale, {}, 0
    for column = 1, from do
      weights[column] = math.max(0, 1 - math.abs(column - 0.5 - centre) / math.max(scale, 1))
      total = total + weights[column]
    end
    for column = 1, from do
      weights[column] = weights[column] / total
    end
    rows[row] = weights
  end
  return tensor.from(rows, "float32", device)
end

---@private
---@param bytes jobrun.Tensor
---@return jobrun.Tensor
function Split:prepare(bytes)
  if not self.batch or self.batch:numel() ~= bytes:numel() then
    self.batch = tensor.zeros(bytes:shape(), "float32", bytes:device())
  end
  local images = self.batch:copy_(bytes):sub_(MEAN):mul_(1 / DEVIATION)
  if self.resizers then
    images = tensor.matmul(tensor.matmul(self.resizers[1], images), self.resizers[2], { transpose_b = true })
  end
  return images:view { bytes:shape()[1], 1, self.resolution[1], self.resolution[2] }
end

---@param indices jobrun.Tensor
---@return jobrun.Tensor images
---@return jobrun.Tensor labels
function Split:gather(indices)
  return self:prepare(self.images:gather_rows(indices)), self.labels:gather_rows(indices)
end

---@param first integer
---@param count integer
---@return jobrun.Tensor images
---@return jobrun.Tensor labels
function Split:rows(first, count)
  return self:prepare(self.images:rows(first, count)), self.labels:rows(first, count)
end

---@param path string Without ".gz".
---@return jobrun.Tensor
local function read(path)
  for _, name in ipairs { path .. ".gz", path } do
    -- If it can't be looked at, reading it names the cause.
    local kind, unknown = files.kind(name)
    if kind or unknown then
      local content, problem = idx.read(name)
      if not content then
        error(("%s; %s"):format(problem, data.HOW_TO_GET), 0)
      end
      return content
    end
  end
  error(("%s.gz is missing; %s"):format(path, data.HOW_TO_GET), 0)
end

---@param folder string
---@param name "train"|"t10k"
---@param resolution integer[]
---@param device string
---@return patchnet.Split
function data.load(folder, name, resolution, device)
  local images, labels =
    read(("%s/%s-images-idx3-ubyte"):format(folder, name)), read(("%s/%s-labels-idx1-ubyte"):format(folder, name))
  local shape = images:shape()
  if
    #shape ~= 3
    or #labels:shape() ~= 1
    or shape[1] ~= labels:numel()
    or images:numel() == 0
    or labels:max() >= data.CLASSES
  then
    error(
      ("%s: the %s files must hold images, and a label from 0 to 9 for each; they hold %s and %s"):format(
        folder,
        name,
        images,
        labels
      ),
      0
    )
  end
  local split =
    { size = shape[1], images = images:to(device), labels = labels:to(device, "int64"), resolution = resolution }
  if shape[2] ~= resolution[1] or shape[3] ~= resolution[2] then
    split.resizers = { resizer(shape[2], resolution[1], device), resizer(shape[3], resolution[2], device) }
  end
  return setmetatable(split, Split)
end

return data
