# @package _global_
data:
  _target_: evenfeed.datamodules.SequenceRegressionDataModule
model:
  _target_: evenfeed.tasks.SequenceRegression
trainer:
  max_epochs: 12
