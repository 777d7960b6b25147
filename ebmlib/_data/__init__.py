"""Data sets, the frozen convolutions, and how samples are cut into tasks."""
