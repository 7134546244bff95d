# @package _global_
data:
  _target_: evenfeed.datamodules.FluorescenceDataModule
model:
  _target_: evenfeed.tasks.SequenceRegression
  # The substitutions carry most of the signal, so the encoder can be small.
  width: 16
  depth: 1
  head_width: 64
trainer:
  max_epochs: 8
