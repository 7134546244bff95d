# @package _global_
data:
  _target_: evenfeed.datamodules.SequenceClassificationDataModule
model:
  _target_: evenfeed.tasks.SequenceClassification
trainer:
  max_epochs: 20
