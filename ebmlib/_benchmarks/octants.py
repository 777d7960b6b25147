"""The supplement's toy."""

from .._data.datasets import octants
from .benchmark import Benchmark, declare

declare(
    Benchmark(
        "octants",
        lambda: (octants(), octants().fingerprint()),
        title="octants",
        classes=8,
        fingerprint="b29e8dcd0e2b4a26",
        tasks=4,
        iters=60,
        width=400,
        gaussian={"network": "random-relu"},
        step_ms=(1, 2),
    )
)
