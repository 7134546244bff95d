# @package _global_
# Trials side by side on this machine.
defaults:
  - override /hydra/launcher: joblib

trainer:
  enable_progress_bar: false
hydra:
  mode: MULTIRUN
  launcher:
    n_jobs: 2
