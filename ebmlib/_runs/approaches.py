"""The two ways to learn, by gradients and by sums: each one's defaults, learner and stream."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import torch

from .._base.errors import InputError, check_choice
from .._base.parts import LOSSES, NEGATIVES, NETWORKS, Count, Part, checked
from .._base.randomness import derived_seed
from .._base.tensors import Labels, Shape
from .._benchmarks.benchmark import BENCHMARKS, Benchmark
from .._benchmarks.custom import CUSTOM
from .._learning import guards
from .._learning.contrast import Contrast
from .._learning.features import is_image
from .._learning.gaussian import SUMS, GaussianLearner
from .._learning.learner import GradientLearner
from .._learning.protocol import Learner
from .._learning.schedules import HALVES, WAKES, Schedule
from .._learning.streams import AgnosticStream, AwareStream, OnePassStream, Stream
from .._learning.updaters import UPDATERS
from ..methods import METHODS, Recipe
from ..models import EnergyModel
from ..negatives import SINGLE
from .defaults import Defaults

if TYPE_CHECKING:
    from .spec import RunSpec


def dtype_of(spec: "RunSpec") -> torch.dtype:
    return torch.float64 if spec.precision == "float64" else torch.float32


def source_of(spec: "RunSpec") -> Benchmark:
    benchmark = BENCHMARKS[spec.benchmark]
    return (spec.backbone and benchmark.on_backbone) or benchmark


def build_model(spec: "RunSpec", shape: Shape) -> EnergyModel:
    network = ByGradients().parts(spec)["network"]
    build = network.bound(spec)
    return (partial(guards.own_network, network.name, build) if network.code else build)(
        shape, spec.width or 0, spec.seed
    )


def _contrastive_parts(spec: "RunSpec") -> tuple[Callable, Callable]:
    """The loss and the negatives. A user's are guarded, and tried against each other."""
    loss, negatives = LOSSES[spec.loss or ""], NEGATIVES[spec.negatives or ""]
    loss_of, draw = loss.bound(spec), negatives.bound(spec)
    if loss.code:
        loss_of = guards.OwnLoss(f"loss {loss.name!r}", loss_of)
    if negatives.code:
        draw = guards.OwnNegatives(f"negatives {negatives.name!r}", draw)
    if (loss.code or negatives.code) and negatives.name not in SINGLE:
        many = guards.negatives_per_sample(draw)
        if many > 1:
            guards.check_takes_many(loss.name, loss_of, negatives.name, many)
        if loss.name != "likelihood" and not loss.code:  # other batches may give more negatives
            loss_of = guards.OwnLoss(f"loss {loss.name!r} on negatives {negatives.name!r}", loss_of)
    return loss_of, draw


def build_learner(spec: "RunSpec", model: EnergyModel, device: torch.device) -> GradientLearner:
    parts, (loss, draw) = ByGradients().parts(spec), _contrastive_parts(spec)
    made = {axis: part.bound(spec) for axis, part in parts.items()}
    return GradientLearner(
        model.to(device, dtype_of(spec)),
        contrast=Contrast(draw, spec.fallback, spec.negatives == "most-offending"),
        schedule=made.get("wake", Schedule)(loss),
        regulariser=made["method"](),
        updater=made["optimiser"](),
        seed=spec.seed,
        agnostic=spec.stream == "agnostic",
        bfloat16=spec.precision == "bfloat16",
        memory=spec.memory,
        has_own_parts=any(part.code for part in parts.values()),
    )


def _picked(spec: "RunSpec", **tables: Mapping[str, Part]) -> dict[str, Part]:
    tables |= {"benchmark": BENCHMARKS, "method": METHODS}
    return {axis: tables[axis][name] for axis in tables if (name := getattr(spec, axis))}


class ByGradients:
    name = "gradients"
    overflow = "training diverged, and the model is as it was. Try a smaller lr."

    def parts(self, spec: "RunSpec") -> dict[str, Part]:
        tables = {"negatives": NEGATIVES, "loss": LOSSES, "wake": WAKES, "optimiser": UPDATERS}
        return _picked(spec, network={**source_of(spec).networks, **NETWORKS.own}, **tables)

    def fill(self, defaults: Defaults, benchmark: Benchmark, method: Recipe) -> None:
        given, is_ebm = defaults.given, method.family == "ebm"
        iters, network = benchmark.iters, benchmark.ebm_network
        if defaults["stream"] == "agnostic":
            iters, network = (
                benchmark.agnostic_iters or iters,
                benchmark.agnostic_network or network,
            )
        defaults.add(benchmark)
        defaults.take(
            {
                "iters": iters,
                "width": benchmark.width,
                "memory": None,
                "fingerprint": benchmark.usual_fingerprint(given),
            }
        )
        defaults.preferred |= method.prefers
        where = f" for {benchmark.name}"
        defaults.pick(
            "network",
            network if is_ebm else "classifier",
            {**benchmark.networks, **NETWORKS.own},
            where,
        )
        defaults.pick("optimiser", "adam", UPDATERS)
        defaults.add(method)

        contrasts_all = given["negatives"] == "all-seen" if "negatives" in given else not is_ebm
        usual = "softmax" if contrasts_all else "ebm"
        objective = defaults.choose("objective", usual, ("softmax", "ebm"))
        negatives = benchmark.one_negative if objective == "ebm" else "all-seen"
        defaults.pick("negatives", negatives, NEGATIVES)
        if objective == "ebm":
            defaults.take({"fallback": "recent"})
        if "wake" in method.prefers:
            defaults.pick("wake", method.prefers["wake"], WAKES)
            if WAKES[defaults["wake"]].settings is HALVES:
                steps = checked("iters", given.get("iters", defaults["iters"]), Count)
                defaults.update(wake_steps=max(steps // 2, 1), sleep_steps=steps - steps // 2)
        defaults.pick("loss", "likelihood", LOSSES)

        names = (method.name, method.name.removeprefix("online-"))
        nearest = product((defaults["stream"], "aware"), (objective, "softmax", "ebm"), names)
        defaults.add_searched(
            *(
                (benchmark.name + "+backbone" * ("backbone" in defaults), s, name, o)
                for s, o, name in nearest
            )
        )

    def check(self, spec: "RunSpec") -> None:
        method = METHODS[spec.method]
        if spec.stream == "agnostic" and method.needs_boundaries:
            usable = ", ".join(name for name in METHODS if not METHODS[name].needs_boundaries)
            raise InputError(
                f"{spec.method} needs task boundaries, and the agnostic stream has none. "
                f"Use the aware stream, or one of: {usable}."
            )
        if (spec.objective == "softmax") != (spec.negatives == "all-seen"):
            raise InputError(
                f"objective {spec.objective} contradicts negatives {spec.negatives}: "
                "softmax means all-seen. Set only one of the two."
            )
        are_ours = spec.loss not in LOSSES.own and spec.negatives not in NEGATIVES.own
        if are_ours and spec.loss != "likelihood" and spec.negatives not in SINGLE:
            raise InputError(
                f"loss {spec.loss} compares one negative. "
                f"Set negatives to one of: {', '.join(SINGLE)}."
            )
        if (spec.optimiser == "bgd") != (spec.method == "bgd"):
            raise InputError("optimiser bgd and method bgd only go together. Leave out optimiser.")

    def learner(self, spec: "RunSpec", shape: Shape, device: torch.device) -> Learner:
        return build_learner(spec, build_model(spec, shape), device)

    def stream(self, spec: "RunSpec", bounds: Labels) -> Stream:
        settings = (bounds, spec.iters, spec.batch_size, spec.seed)
        if spec.stream == "agnostic":
            return AgnosticStream(*settings)
        return AwareStream(*settings, cumulative=METHODS[spec.method].keeps_data)

    def network_for(self, shape: Shape) -> str | None:
        """The default for the user's samples, where it depends on their shape."""
        return None

    def iters_for(self, samples: int, batch_size: int) -> int:
        """Steps for a task of the user's: three passes, and enough for a small one."""
        return max(CUSTOM.iters, math.ceil(3 * samples / batch_size))

    def for_call(self, spec: "RunSpec", samples: int, task: int) -> Stream:
        """The stream of one call of the estimator."""
        seed = derived_seed(spec.seed, "call", task)
        return AwareStream(np.array([0, samples]), spec.iters, spec.batch_size, seed)


class BySums:
    name = "sums"
    overflow = "X is too far outside the first call's range. The model is as it was."

    def parts(self, spec: "RunSpec") -> dict[str, Part]:
        return _picked(spec, network=source_of(spec).features)

    def fill(self, defaults: Defaults, benchmark: Benchmark, method: Recipe) -> None:
        suitable = [name for name in BENCHMARKS if BENCHMARKS[name].gaussian]
        check_choice("benchmark for gaussian", benchmark.name, suitable)
        defaults.preferred |= benchmark.gaussian or {}
        defaults.pick("network", "raw", benchmark.features, f" for gaussian on {benchmark.name}")
        defaults.add(benchmark := benchmark.for_network(defaults["network"]))
        defaults.update(
            fingerprint=benchmark.usual_fingerprint(defaults.given), batch_size=1000, iters=1
        )
        with suppress(ValueError, TypeError, ArithmeticError):  # `RunSpec` names the bad field
            tasks, size = (int(defaults.given.get(k, defaults[k])) for k in ("tasks", "batch_size"))
            first, total = int(defaults.given.get("first_task") or 0), benchmark.classes or 1
            later = (total - first) / (benchmark.repeats_classes or tasks - bool(first))
            classes = max(first, math.ceil(later))
            defaults["iters"] = max(self.iters_for(classes * benchmark.largest_class, size), 1)
        defaults.add(SUMS)
        if "backbone" not in defaults:
            defaults.add_searched((benchmark.name, "aware", method.name, defaults["network"]))

    def check(self, spec: "RunSpec") -> None:
        if spec.precision == "bfloat16":
            raise InputError("gaussian's sums need precision float32 or float64.")

    def learner(self, spec: "RunSpec", shape: Shape, device: torch.device) -> GaussianLearner:
        features = self.parts(spec)["network"].bound(spec)(shape, spec.seed)
        return SUMS.bound(spec)(features, device=device, dtype=dtype_of(spec))

    def stream(self, spec: "RunSpec", bounds: Labels) -> Stream:
        gradual = spec.stream == "agnostic"
        return OnePassStream(bounds, spec.iters, spec.batch_size, spec.seed, gradual)

    def network_for(self, shape: Shape) -> str | None:
        return "patches" if is_image(shape) else "random-relu"

    def iters_for(self, samples: int, batch_size: int) -> int:
        return math.ceil(samples / batch_size)

    def for_call(self, spec: "RunSpec", samples: int, task: int) -> Stream:
        iters = self.iters_for(samples, spec.batch_size)
        return OnePassStream(np.array([0, samples]), iters, spec.batch_size, spec.seed)


Approach = ByGradients | BySums
APPROACHES: dict[str, Approach] = {"gradients": ByGradients(), "sums": BySums()}
