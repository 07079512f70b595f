-- Layers with explicit backward passes. There is no autograd.
return {
  conv2d = require "jobrun.internal.nn.conv2d",
  data_parallel = require "jobrun.internal.nn.data_parallel",
  flatten = require "jobrun.internal.nn.flatten",
  linear = require "jobrun.internal.nn.linear",
  relu = require "jobrun.internal.nn.relu",
  sequential = require "jobrun.internal.nn.sequential",
}
