"""Speed and memory beside the peers, in one run, at equal accuracy. docs/benchmarks.md gives the method."""
