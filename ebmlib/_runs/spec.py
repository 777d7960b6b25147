"""Every choice that affects a run's result."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model, model_validator

from .._base.errors import InputError, check_choice
from .._base.parts import LOSSES, Count
from .._benchmarks.benchmark import BENCHMARKS, Benchmark
from .._learning.features import FEATURES
from .._learning.gaussian import SUMS
from .._learning.schedules import WAKES
from .._learning.updaters import UPDATERS
from ..methods import METHODS, RESERVED
from .approaches import APPROACHES, Approach
from .defaults import Defaults

_BY_PROTOCOL: Any = None  # never the final value: `defaults_for` fills it in

# A field added after a release goes here with the value that older runs implicitly had. It is
# left out of the key at that value, so that old keys stay valid. None needs no entry.
LEGACY_VALUES: dict[str, Any] = {}


# Of what is no `Part`: "learner", "stream/aware", "fallback/fake" and so on. The rest are at 1.
REVISIONS: dict[str, int] = {}


def defaults_for(given: Mapping[str, Any]) -> dict[str, Any]:
    defaults = Defaults(given)
    benchmark = BENCHMARKS[defaults.choose("benchmark", "split-mnist", BENCHMARKS)]
    method = METHODS[defaults.choose("method", "ebm", METHODS)]
    defaults.choose("stream", "aware", ("aware", "agnostic"))
    defaults["tasks"] = benchmark.tasks
    APPROACHES[method.approach].fill(defaults, benchmark, method)
    return dict(defaults)


class _Axes(BaseModel):
    """The choice of parts, and the settings that belong to none of them."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    benchmark: str = "split-mnist"
    method: str = "ebm"
    objective: str | None = None
    stream: str = "aware"
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    iters: Count = _BY_PROTOCOL
    tasks: Count = _BY_PROTOCOL
    class_order: tuple[int, ...] | None = None
    evaluate_on: Literal["test", "validation"] = "test"
    evaluation_limit: Count | None = None
    fingerprint: str = _BY_PROTOCOL
    network: str = _BY_PROTOCOL
    precision: Literal["float32", "bfloat16", "float64"] = "float32"
    negatives: str | None = None
    fallback: Literal["recent", "seen", "fake"] | None = None
    loss: str | None = None
    wake: str | None = None
    optimiser: str | None = None
    batch_size: Count = 128


_TABLES = (BENCHMARKS, FEATURES, LOSSES, WAKES, UPDATERS, {n: METHODS[n] for n in sorted(RESERVED)})
_KINDS = {
    name: part.kind(name)
    for part in (*(part for table in _TABLES for part in table.values()), SUMS)
    for name in part.settings
}
if TYPE_CHECKING:

    class _WithSettings(_Axes):
        def __getattr__(self, name: str) -> Any: ...
else:
    _fields = {name: (kind | None, None) for name, kind in _KINDS.items()}
    _WithSettings = create_model("_WithSettings", __base__=_Axes, **_fields)


class RunSpec(_WithSettings):
    """One run. Unset fields take the papers' values; fields that do not apply stay None.

    Bad settings raise a `ValueError` that names the field.
    """

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        for name, value in given.items():
            check_choice("field", name, cls.model_fields)
            if isinstance(value, bool) and _KINDS.get(name) is not bool:
                raise InputError(f"{name} cannot be {value}.")
        given = {name: value for name, value in given.items() if value is not None}
        defaults = defaults_for(given)
        for name in given.keys() - defaults.keys() - {"class_order", "evaluation_limit"}:
            if cls.model_fields[name].default is None:
                part = "loss {loss}" if "loss" in defaults else "network {network}"
                run = f"method {{method}}, {part}, on {{benchmark}}".format(**defaults)
                raise InputError(f"{name} has no effect with {run}. Leave it out.")
        if defaults["tasks"] is None and not {"tasks", "fingerprint"} <= given.keys():
            raise InputError("benchmark 'custom' needs your data: use --data PATH --tasks N.")
        return defaults | given

    @model_validator(mode="after")
    def _refuse_nonsense(self) -> Self:
        if classes := benchmark_of(self).classes:
            check_tasks(self, classes)
        approach_of(self).check(self)
        return self

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """A pickle from an earlier release lacks the later fields."""
        state["__dict__"] = (
            dict.fromkeys(type(self).model_fields) | LEGACY_VALUES | state["__dict__"]
        )
        super().__setstate__(state)

    @property
    def key(self) -> str:
        """The SHA-256 of the spec's canonical JSON. Stores find runs by it."""
        fields = self.model_dump(mode="json")
        kept = {name: value for name, value in fields.items() if value != LEGACY_VALUES.get(name)}
        canonical = json.dumps(kept, sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(canonical.encode()).hexdigest()


def benchmark_of(spec: RunSpec) -> Benchmark:
    return BENCHMARKS[spec.benchmark].for_network(spec.network)


def approach_of(spec: RunSpec) -> Approach:
    return APPROACHES[METHODS[spec.method].approach]


def revisions(spec: RunSpec) -> dict[str, int]:
    others = [
        "learner",
        f"stream/{spec.stream}",
        *[f"fallback/{spec.fallback}"] * bool(spec.fallback),
    ]
    parts = approach_of(spec).parts(spec)
    found = {f"{axis}/{part.name}": part.revision for axis, part in parts.items()}
    return {name: REVISIONS.get(name, 1) for name in others} | found


def check_tasks(spec: RunSpec, classes: int) -> None:
    if not benchmark_of(spec).repeats_classes and spec.tasks > classes:
        raise InputError(f"more tasks ({spec.tasks}) than classes ({classes}). Use fewer.")
    if spec.class_order is not None and sorted(spec.class_order) != list(range(classes)):
        raise InputError(f"class_order must hold each of 0 to {classes - 1} once.")


def task_names(spec: RunSpec, classes: Sequence[str] | None = None) -> list[list[str]]:
    """The classes of each task, by name. Built-in benchmarks number theirs."""
    classes = classes or [str(label) for label in range(benchmark_of(spec).classes or 0)]
    order = spec.class_order or range(len(classes))
    groups = benchmark_of(spec).groups(len(classes), spec.tasks)
    return [[classes[order[label]] for label in group] for group in groups]


def explain(error: ValidationError) -> str:
    """Pydantic's report as one line."""
    problems = []
    for problem in error.errors():
        if problem["type"] == "value_error":
            problems.append(str(problem["ctx"]["error"]))
        else:
            name = problem["loc"][0] if problem["loc"] else "value"
            message = problem["msg"].replace("Input should", "it should")
            problems.append(f"{name} cannot be {problem['input']!r}: {message}.")
    return " ".join(dict.fromkeys(problems))


def make_spec(**settings: Any) -> RunSpec:
    try:
        return RunSpec(**settings)
    except ValidationError as error:
        raise InputError(explain(error)) from None


def full_iters(spec: RunSpec) -> int:
    """The papers' steps per task; for `gaussian`, those of one pass."""
    if benchmark_of(spec).classes is None:
        return spec.iters
    names = ("benchmark", "method", "stream", "tasks", "batch_size")
    return defaults_for({name: getattr(spec, name) for name in names})["iters"]


def describe(spec: RunSpec) -> str:
    """The benchmark, method and seed, and whatever else differs from the defaults."""
    always = ("benchmark", "method", "stream")
    usual = defaults_for({name: getattr(spec, name) for name in always})
    usual["iters"] = full_iters(spec) if benchmark_of(spec).classes else usual["iters"]
    usual = {name: field.default for name, field in RunSpec.model_fields.items()} | usual
    usual |= {"stream": "aware", "seed": None, "fingerprint": spec.fingerprint}
    changed = [f"{name}={value}" for name, value in spec if value not in (usual.get(name), None)]
    return " ".join([spec.benchmark, spec.method, *changed])
