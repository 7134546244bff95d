_target_: pytorch_lightning.loggers.TensorBoardLogger
name: logs
version: ""
default_hp_metric: false
