# @package _global_
data:
  _target_: evenfeed.datamodules.ContactPredictionDataModule
  max_length: 400 # training memory grows with its square
model:
  _target_: evenfeed.tasks.ContactPrediction
trainer:
  max_epochs: 4
