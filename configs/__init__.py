"""Hydra configuration, read as ``pkg://evenfeed.configs``."""
