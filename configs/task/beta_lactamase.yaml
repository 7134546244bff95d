# @package _global_
data:
  _target_: evenfeed.datamodules.BetaLactamaseDataModule
model:
  _target_: evenfeed.tasks.MaskedLanguageModeling
trainer:
  max_epochs: 4
