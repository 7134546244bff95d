# @package _global_
data:
  _target_: evenfeed.datamodules.JetTaggingDataModule
model:
  _target_: evenfeed.tasks.JetTagging
trainer:
  max_epochs: 24
