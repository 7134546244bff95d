"""File readers, the packed store and its cache."""
