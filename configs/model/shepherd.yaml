# @package _global_
# The paper's sizes, rates and loss weights, for the four graph tasks. It needs a GPU.
data:
  sizes: [15, 10, 5]
model:
  preset: shepherd
  schedule: constant
