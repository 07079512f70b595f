# What the experiments share. networks/regression.py gets the resolved description as `opt`.
name: regression-h${model.hidden}
network: regression

options:
  train.lr: {type: number, default: 1e-2, min: 0, help: Adam's learning rate}
  train.steps: {type: integer, default: 200, min: 1}

model:
  hidden: 32
train:
  batch_size: 64

launch:
  ranks_per_node: 2
  # python: .venv/bin/python    # one that has PyTorch, unless python3 does
