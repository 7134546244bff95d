"""The audio family."""
