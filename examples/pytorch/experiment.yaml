# From this folder: jobrun experiment.yaml train.steps=500
extends: base.yaml

model:
  hidden: 64
train:
  lr: ${eval:0.64 / model.hidden}
