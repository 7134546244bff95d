defaults:
  - _self_
  - trainer: cpu
  - logger: csv
  - task: secondary_structure
  - model: null
  - sweep: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

stage: fit # fit, test, predict or inspect
seed: 0
ckpt: null # resume from it (fit), or the model to use (test, predict)
weights: null # start a new run from this checkpoint's weights
checkpoint_minutes: 10
output_dir: outputs/${now:%Y-%m-%d_%H-%M-%S}

# Any argument of the task's DataModule, its LightningModule or the Trainer can be set under
# data, model or trainer. Defaults are those of the Python classes.
data:
  root: null
  train: null
  val: null
  test: null
  predict: null
  batch_size: null
  num_workers: 0
  cache_dir: null
  seed: ${seed}
model: {}
trainer:
  max_epochs: 10
  max_steps: -1
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  num_sanity_val_steps: 0
  log_every_n_steps: 10

hydra:
  run:
    dir: ${output_dir}
  sweep:
    dir: ${output_dir}
  output_subdir: null
  job:
    chdir: false
  callbacks:
    summary:
      _target_: evenfeed.cli.sweeps.SweepSummary
  help:
    template: |
      evenfeed: Lightning DataModules for scientific data.

        evenfeed task=secondary_structure                  train on the bundled sample, then test
        evenfeed task=sequence_regression data.train=FILE  train on your own data
        evenfeed task=... data.train=FILE stage=inspect    check it for faults and leaks
        evenfeed stage=predict ckpt=FILE data.predict=FILE
        evenfeed -m task=fluorescence model=cnn,lstm seed=0,1,2

      Choose with GROUP=NAME:

      $APP_CONFIG_GROUPS
      Set with KEY=VALUE. data, model and trainer take any argument of their class:

      $CONFIG
