"""Exact fits. The core's solver is driven over many trials, which share each pass over the data."""
