# @package _global_
# Searches the learning rate. Add ranges on the command line: 'model.weight_decay=interval(0,0.1)'.
defaults:
  - override /hydra/sweeper: optuna

hydra:
  mode: MULTIRUN
  sweeper:
    direction: maximize # minimize where the objective is a loss or a perplexity
    n_trials: 20
    n_jobs: 1
    max_failure_rate: 1.0
    sampler:
      seed: 0
    params:
      ++model.lr: tag(log, interval(0.0001, 0.01))
