"""The papers' protocol for each benchmark, and the defaults of a `RunSpec` that follow from it."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from . import losses, negatives
from ._core import check_choice
from ._paths import EMBEDDED
from .methods import METHODS


@dataclass(frozen=True)
class Protocol:
    title: str
    classes: int | None
    tasks: int | None
    iters: int
    agnostic_iters: int  # 10 passes over the smallest task on MNIST, 50 on CIFAR
    width: int
    ebm_network: str
    fingerprint: str | None


_MNIST = "7ecee0b9ae402d9e"
# CIFAR-100 runs depend on the images and on the frozen convolutions.
_CIFAR100 = "4b34d2f23d61539e+c46b360b6a1f065e"

PROTOCOLS = {
    "split-mnist": Protocol("split MNIST", 10, 5, 2000, 870, 400, "gated", _MNIST),
    "permuted-mnist": Protocol("permuted MNIST", 10, 10, 2000, 4680, 1000, "gated", _MNIST),
    "cifar10": Protocol("CIFAR-10", 10, 5, 2000, 3900, 1024, "end-softmax", "758ef4d35d399007"),
    "cifar100": Protocol("CIFAR-100", 100, 10, 5000, 1950, 2000, "masked", _CIFAR100),
    "octants": Protocol("octants", 8, 4, 60, 60, 400, "gated", "b29e8dcd0e2b4a26"),
    "custom": Protocol("your data", None, None, 200, 200, 400, "gated", None),
}


def iters_for(samples: int, batch_size: int) -> int:
    """Default steps for a task of the user's: three passes, and enough for a small one."""
    return max(PROTOCOLS["custom"].iters, -(-3 * samples // batch_size))


@cache
def _searched() -> dict[str, dict[str, float]]:
    return json.loads((EMBEDDED / "strengths.json").read_text())


def _searched_settings(benchmark: str, stream: str, method: str, objective: str) -> dict:
    """What the validation search chose for this combination, or for the nearest one it covered."""
    for near_stream in (stream, "aware"):
        for near_objective in (objective, "softmax", "ebm"):
            for near_method in (method, method.removeprefix("online-")):
                key = "/".join((benchmark, near_stream, near_method, near_objective))
                if key in _searched():
                    return _searched()[key]
    return {}


def defaults_for(given: Mapping[str, Any]) -> dict[str, Any]:
    """A value for each setting that applies to this run, and none for the rest."""
    defaults: dict[str, Any] = {}

    def choose(name: str, default: str, choices: Collection[str]) -> str:
        defaults[name] = given.get(name, default)
        check_choice(name, defaults[name], choices)
        return defaults[name]

    benchmark = choose("benchmark", "split-mnist", PROTOCOLS)
    method = METHODS[choose("method", "ebm", METHODS)]
    stream = choose("stream", "aware", ("aware", "agnostic"))
    protocol, is_ebm = PROTOCOLS[benchmark], method.family == "ebm"

    contrasts_all = given["negatives"] == "all-seen" if "negatives" in given else not is_ebm
    objective = choose("objective", "softmax" if contrasts_all else "ebm", ("softmax", "ebm"))
    one_negative = "one-frequency" if benchmark == "cifar100" else "one-batch"
    choose("negatives", one_negative if objective == "ebm" else "all-seen", negatives.STRATEGIES)

    network = protocol.ebm_network if is_ebm else "classifier"
    if is_ebm and stream == "agnostic" and benchmark.endswith("mnist"):
        network = "gated-twice"
    defaults |= {
        "tasks": protocol.tasks,
        "iters": protocol.iters if stream == "aware" else protocol.agnostic_iters,
        "network": network,
        "width": protocol.width,
        "fingerprint": protocol.fingerprint,
        "optimiser": "adam",
        "lr": 1e-4,
        **method.settings,
    }
    if benchmark == "permuted-mnist":
        defaults["shared_labels"] = False
    if objective == "ebm":
        defaults["fallback"] = "recent"
    if benchmark == "custom":  # chosen on validation splits of digits, MNIST and Gaussian blobs
        defaults |= {"lr": 3e-3} | ({"fallback": "fake"} if objective == "ebm" else {})
    if method.name == "bgd":
        defaults |= {"optimiser": "bgd", "lr": 1.0, "initial_std": 0.02, "weight_samples": 10}
    if method.name == "ws-ebm":
        choose("wake", "square", losses._WAKE)
        defaults |= {"wake_steps": 2, "sleep_steps": 10}
    loss = "difference" if given.get("wake") == "free-energy" else "likelihood"
    _, loss_settings = losses._CONTRASTIVE[choose("loss", loss, losses._CONTRASTIVE)]
    return defaults | loss_settings | _searched_settings(benchmark, stream, method.name, objective)
