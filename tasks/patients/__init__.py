"""The patients family."""
