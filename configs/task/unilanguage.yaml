# @package _global_
data:
  _target_: evenfeed.datamodules.UnilanguageDataModule
model:
  _target_: evenfeed.tasks.MaskedLanguageModeling
trainer:
  max_epochs: 4
