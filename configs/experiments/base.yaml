# What the experiments in this folder share.
#   jobrun configs/experiments/base.yaml model=wide
#   jobrun configs/experiments/base.yaml schedule=quick --sweep 'model=*'
extends:
  - model: narrow
  - schedule: full

name: patch${kernel_size}-c${channels}
network: patchnet

input_resolution: 28x28
kernel_size: 7x7
stride: 3x3
padding: ${eval:{kernel_size[1] // 2, kernel_size[2] // 2}}

base_lr: 2e-3
lr: ${eval:base_lr * sqrt(batch_size / 128)}

launch:
  ranks_per_node: ${env:RANKS,2}
