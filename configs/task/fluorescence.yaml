# @package _global_
data:
  _target_: evenfeed.datamodules.FluorescenceDataModule
model:
  _target_: evenfeed.tasks.SequenceRegression
trainer:
  max_epochs: 12
