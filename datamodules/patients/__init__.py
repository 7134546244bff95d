"""Knowledge graphs and rare-disease patients."""
