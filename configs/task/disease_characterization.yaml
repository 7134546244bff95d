# @package _global_
data:
  _target_: evenfeed.datamodules.DiseaseCharacterizationDataModule
model:
  _target_: evenfeed.tasks.DiseaseCharacterization
trainer:
  max_epochs: 1
  gradient_clip_val: 1.0
