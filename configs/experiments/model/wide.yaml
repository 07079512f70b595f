# @package _global_
# More filters and larger batches. The name and the learning rate follow.
channels: 64
batch_size: ${eval:128 * ${run:world_size}}
