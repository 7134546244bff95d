# @package _global_
data:
  _target_: evenfeed.datamodules.StabilityDataModule
model:
  _target_: evenfeed.tasks.SequenceRegression
trainer:
  max_epochs: 5
