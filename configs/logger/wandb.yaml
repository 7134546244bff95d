_target_: pytorch_lightning.loggers.WandbLogger
project: evenfeed
offline: false
