-- What a description may cost. docs/descriptions.md lists the same figures.
local MIB = 1024 * 1024

return {
  file_bytes = 16 * MIB,
  files = 256,
  depth = 100,
  -- Keys and values, with aliases and references written out.
  nodes = 1000000,
  text_bytes = 32 * MIB,
  reference_depth = 1000,
  eval_steps = 10000000,
  eval_bytes = 64 * MIB,
  eval_seconds = 0.5,
  sweep_runs = 10000,
  sweep_nodes = 5000000,
  sweep_text_bytes = 128 * MIB,
}
