"""LightningModules and encoders for proteins."""
