# What the experiments in this folder share.
name: patch${kernel_size}-c${channels}
network: patchnet

input_resolution: 28x28
channels: 32
kernel_size: 7x7
stride: 3x3
padding: ${eval:{kernel_size[1] // 2, kernel_size[2] // 2}}

batch_size: 128
base_lr: 2e-3
lr: ${eval:base_lr * sqrt(batch_size / 128)}
epochs: 2

launch:
  ranks_per_node: ${env:RANKS,2}
