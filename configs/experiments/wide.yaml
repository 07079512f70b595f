# The same as: jobrun base.yaml model=wide
extends:
  - base.yaml
  - override model: wide
