"""The benchmarks by name. To add one, write its file and list it here."""

from ebmlib._experiments.benchmarks import capacity, cifar, custom, mnist, octants
from ebmlib._experiments.benchmarks.benchmark import Benchmark

BENCHMARKS: dict[str, Benchmark] = {
    benchmark.name: benchmark
    for benchmark in (
        mnist.SPLIT,
        mnist.PERMUTED,
        cifar.CIFAR10,
        cifar.CIFAR100,
        octants.OCTANTS,
        capacity.RANDOM_IMAGES,
        capacity.RANDOM_LABELS,
        custom.CUSTOM,
    )
}
