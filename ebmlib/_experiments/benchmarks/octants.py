"""The supplement's toy."""

from ebmlib._config.defaults import Defaults
from ebmlib._experiments.benchmarks.benchmark import Benchmark
from ebmlib._experiments.datasets.dataset import octants

OCTANTS = Benchmark(
    "octants",
    lambda: (octants(), octants().fingerprint()),
    title="octants",
    classes=8,
    fingerprint="b29e8dcd0e2b4a26",
    tasks=4,
    defaults=Defaults(iters=60, width=400, gaussian={"network": "random-relu"}),
    step_ms=(1, 2),
)
