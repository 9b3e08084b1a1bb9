"""Exact fits in float64. The core's Newton step is driven over many trials, which share each pass over the data."""
