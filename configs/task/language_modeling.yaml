# @package _global_
data:
  _target_: evenfeed.datamodules.LanguageModelingDataModule
model:
  _target_: evenfeed.tasks.LanguageModeling
trainer:
  max_epochs: 4
