"""The events family."""
