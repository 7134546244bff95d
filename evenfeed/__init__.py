"""Lightning DataModules for scientific data: every rank fed evenly, every record once."""

__version__ = "0.1.0"
