# @package _global_
data:
  _target_: evenfeed.datamodules.TrrosettaDataModule
  featurize: true
model:
  _target_: evenfeed.tasks.TRRosetta
trainer:
  max_epochs: 4
