# @package _global_
data:
  _target_: evenfeed.datamodules.AudioCaptioningDataModule
model:
  _target_: evenfeed.tasks.AudioCaptioning
trainer:
  max_epochs: 30
  gradient_clip_val: 1.0
