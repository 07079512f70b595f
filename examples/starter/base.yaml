# What the experiments share. networks/quadrant.lua declares the options.
name: quadrant-h${hidden}
network: quadrant

hidden: 32
steps: 500

launch:
  ranks_per_node: 2
  device: cpu
