accelerator: auto
devices: auto
num_nodes: 1
strategy: ddp
