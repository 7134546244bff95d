# @package _global_
# A local rehearsal of sweep=slurm. It starts all trials at once.
defaults:
  - override /hydra/launcher: submitit_local

trainer:
  enable_progress_bar: false
hydra:
  mode: MULTIRUN
  launcher:
    timeout_min: 60
