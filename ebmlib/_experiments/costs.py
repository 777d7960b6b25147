"""Rough cost estimates, to tell a reader what a command will take before it starts."""

import math
import time
from collections.abc import Iterable
from functools import cache

import torch

from ebmlib._experiments.spec import RunSpec, benchmark_of, full_iters, uses_gradients
from ebmlib._util.isolation import isolated
from ebmlib._util.kernels import product
from ebmlib.models._networks import DENSE

_PRODUCT_SECONDS = 0.0025
_PRODUCTS_TIMED = 60  # on a busy machine, each of the first twenty can take twice its time
# The cost of a step, over that of the benchmark's usual network with no regulariser.
_METHOD = {"ewc": 1.3, "online-ewc": 1.3, "mas": 1.3, "si": 1.5, "lwf": 1.4, "ws-ebm": 1.2}
_NETWORK = {"gated-twice": 3.5, "beginning": 2, "middle-v2": 1.6}
# Microseconds to score one (image, label) pair, where layers follow the gate.
_CONVOLUTIONAL_PAIR = {"beginning": 400, "middle-v2": 130, "middle-v3": 40}
_DENSE_PAIR = {"gated-twice": 15, "masked": 1.5}  # at width 1,000


def _gaussian_seconds(spec: RunSpec) -> float:
    """The scatter's products, the features, and a Cholesky factor after each task."""
    size = (spec.width or 3072) * (18 if spec.network == "patches" else 1)
    per_sample = size**2 / 1.2e11 + size * (4e-7 if spec.network == "patches" else 2e-8)
    samples = min(spec.iters, full_iters(spec)) * spec.batch_size
    return spec.tasks * (samples * per_sample + size**3 / 8e10)


def _task_share(spec: RunSpec) -> float:
    """The part of the dataset's classes, and so of its images, that one task holds."""
    return 1 if benchmark_of(spec).repeats_classes else 1 / spec.tasks


def _pairs_evaluated(spec: RunSpec) -> float:
    """After each task, every test image so far meets every label so far."""
    classes = benchmark_of(spec).classes or 0
    share = _task_share(spec)
    images = min(benchmark_of(spec).test_images * share, spec.evaluation_limit or math.inf)
    if spec.shared_labels:
        return images * classes * spec.tasks**2
    ahead = spec.stream == "agnostic"  # the next task has begun to fade in
    met = [min(done + ahead, spec.tasks) for done in range(1, spec.tasks + 1)]
    return images * classes * share * sum(tasks**2 for tasks in met)


def _pair_seconds(spec: RunSpec) -> float:
    """Slight for a classifier or a late gate. For the rest, pairs can be most of the cost."""
    dense = _DENSE_PAIR.get(spec.network, 0) * ((spec.width or 0) / 1000) ** 2
    return _CONVOLUTIONAL_PAIR.get(spec.network, dense) / 1e6


def _labels_per_sample(spec: RunSpec) -> float:
    """How many labels a training step scores for each input, on average over the run."""
    per_task = (benchmark_of(spec).classes or 2) * _task_share(spec)
    if spec.negatives == "all-seen" and not spec.shared_labels:
        return per_task * (spec.tasks + 1) / 2
    return per_task if spec.negatives in ("all-seen", "all-batch", "most-offending") else 2


def seconds(spec: RunSpec) -> float:
    """What the run takes on one core of the reference machine. `pace` converts it to this one."""
    if not uses_gradients(spec):
        return _gaussian_seconds(spec)
    benchmark = benchmark_of(spec)
    step = benchmark.step_ms[spec.network == "classifier"] * _NETWORK.get(spec.network, 1)
    is_dense = benchmark.defaults.networks is DENSE
    if is_dense:  # work on every weight is little beside convolutions
        step *= _METHOD.get(spec.method, 1) * max((spec.width or 0) / benchmark.defaults.width, 0.2)
    if spec.method == "bgd":
        step *= spec.weight_samples * (1.8 if is_dense else 1.1)
    if spec.stream == "agnostic" and spec.method == "online-ewc":
        step *= 2 if is_dense else 3  # a Fisher at every step; convolutions form it per sample
    samples = spec.tasks * spec.iters * (spec.batch_size + min(spec.memory or 0, spec.batch_size))
    # `step_ms` leaves out evaluation, and all negatives but one. Training a pair costs 3 scorings.
    pairs = _pairs_evaluated(spec) + 3 * samples * max(_labels_per_sample(spec) - 2, 0)
    return samples * step / 128 / 1000 + pairs * _pair_seconds(spec)


@cache
def pace() -> float:
    """How much longer this machine takes than the figures above, by a typical product's time."""
    with isolated(torch.device("cpu"), threads=1):
        left, right, times = torch.ones(128, 1000).float(), torch.ones(1000, 1000).float(), []
        for _ in range(_PRODUCTS_TIMED):
            started = time.perf_counter()
            product(left, right)
            times.append(time.perf_counter() - started)
    return min(times) / _PRODUCT_SECONDS


def total_seconds(specs: Iterable[RunSpec]) -> float:
    return sum(map(seconds, specs))


def in_words(duration: float) -> str:
    if duration < 90:
        return f"{duration:.0f} s"
    return f"{duration / 60:.0f} min" if duration < 5400 else f"{duration / 3600:.1f} h"
