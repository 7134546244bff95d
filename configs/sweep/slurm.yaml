# @package _global_
# One Slurm job for each trial, with one task for each GPU. Set hydra.launcher.partition.
defaults:
  - override /hydra/launcher: submitit_slurm

trainer:
  accelerator: gpu
  devices: 1
  num_nodes: 1
  enable_progress_bar: false
hydra:
  mode: MULTIRUN
  launcher:
    nodes: ${trainer.num_nodes}
    tasks_per_node: ${trainer.devices}
    gpus_per_node: ${trainer.devices}
    cpus_per_task: 4
    mem_gb: 32
    timeout_min: 240
