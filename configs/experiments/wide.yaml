# More filters and larger batches. The name, the padding and the learning rate follow.
extends: base.yaml

channels: 64
batch_size: ${eval:128 * ${run:world_size}}
