"""Gradient checks, and the independent formulas that they rest on."""
