-- jobrun -n 2 configs/fashion_mnist.lua
-- `jobrun configs/fashion_mnist.lua --help` lists what can be changed.
return {
  network = "patchnet",

  input_resolution = { 28, 28 },
  channels = 32,
  kernel_size = { 7, 7 },
  stride = { 3, 3 },
  padding = { 3, 3 },

  lr = 2e-3,
  weight_decay = 0.01,
  batch_size = 128,
  epochs = 2,
}
