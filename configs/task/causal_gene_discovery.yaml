# @package _global_
data:
  _target_: evenfeed.datamodules.CausalGeneDiscoveryDataModule
model:
  _target_: evenfeed.tasks.CausalGeneDiscovery
trainer:
  max_epochs: 1
  gradient_clip_val: 1.0
