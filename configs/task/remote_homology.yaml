# @package _global_
data:
  _target_: evenfeed.datamodules.RemoteHomologyDataModule
model:
  _target_: evenfeed.tasks.SequenceClassification
  dropout: 0.2
  label_smoothing: 0.1
trainer:
  max_epochs: 12
