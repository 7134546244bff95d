# @package _global_
data:
  _target_: evenfeed.datamodules.PatientsLikeMeDataModule
model:
  _target_: evenfeed.tasks.PatientsLikeMe
trainer:
  max_epochs: 1
  gradient_clip_val: 1.0
