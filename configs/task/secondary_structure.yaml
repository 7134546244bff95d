# @package _global_
data:
  _target_: evenfeed.datamodules.SecondaryStructureDataModule
model:
  _target_: evenfeed.tasks.ResidueClassification
  dropout: 0.1
  decay_epochs: 3
trainer:
  max_epochs: 7
