# What the experiments share. train.py reads the resolved description from JOBRUN_CONFIG.
name: regression-h${model.hidden}
command: [python3, -u, train.py]

options:
  train.lr: {type: number, default: 1e-2, min: 0, help: Adam's learning rate}
  train.steps: {type: integer, default: 200, min: 1}

model:
  hidden: 32
train:
  batch_size: 64

launch:
  ranks_per_node: 2
