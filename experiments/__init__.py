"""Studies, written on the public API alone, and benchmarks. Run one with `python -m experiments.NAME`."""
