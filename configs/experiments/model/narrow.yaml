# @package _global_
channels: 32
batch_size: 128
