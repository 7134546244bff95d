accelerator: cpu
devices: 1
strategy: auto
