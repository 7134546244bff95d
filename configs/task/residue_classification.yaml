# @package _global_
data:
  _target_: evenfeed.datamodules.ResidueClassificationDataModule
model:
  _target_: evenfeed.tasks.ResidueClassification
trainer:
  max_epochs: 8
