"""Exact fits in float64: one proximal Newton loop, in which all trials share each pass over the data."""
