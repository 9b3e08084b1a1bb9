"""Studies and benchmarks, written on the public API alone. Run one with `python -m experiments.NAME`."""
