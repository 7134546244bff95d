"""Speed and memory beside the replaced tools. Each ``bench_*`` module has a ``run()``."""
