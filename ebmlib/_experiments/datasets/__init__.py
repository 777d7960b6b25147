"""The benchmarks' data sets, and how they are cut into tasks."""
