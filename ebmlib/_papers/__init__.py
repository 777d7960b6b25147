"""From the papers' tables to runs, and from runs to verdicts."""
