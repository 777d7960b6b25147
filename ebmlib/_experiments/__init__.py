"""Benchmark runs, from a `RunSpec` to a stored `Record`. Start at `run.run`."""
