# @package _global_
data:
  _target_: evenfeed.datamodules.EmbedDataModule
model:
  _target_: evenfeed.tasks.Embedding
