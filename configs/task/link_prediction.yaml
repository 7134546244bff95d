# @package _global_
data:
  _target_: evenfeed.datamodules.LinkPredictionDataModule
model:
  _target_: evenfeed.tasks.LinkPrediction
trainer:
  max_epochs: 8
  gradient_clip_val: 1.0
