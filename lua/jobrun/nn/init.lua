-- Layers with explicit backward passes. There is no autograd.
return {
  conv2d = require "jobrun.nn.conv2d",
  data_parallel = require "jobrun.nn.data_parallel",
  flatten = require "jobrun.nn.flatten",
  linear = require "jobrun.nn.linear",
  relu = require "jobrun.nn.relu",
  sequential = require "jobrun.nn.sequential",
}
