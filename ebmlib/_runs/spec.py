"""Every choice that affects a run's result."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model, model_validator

from .._base.errors import InputError, check_choice
from .._base.parts import LOSSES, REGISTRIES, Count, Part, checked
from .._base.tensors import Labels
from .._benchmarks.benchmark import BENCHMARKS, Benchmark
from .._data.backbones import full_name
from .._learning.features import FEATURES
from .._learning.gaussian import SUMS
from .._learning.schedules import WAKES
from .._learning.updaters import UPDATERS
from ..methods import METHODS, Recipe
from .approaches import APPROACHES, Approach, source_of
from .defaults import Defaults

_BY_PROTOCOL: Any = None  # never the final value: `defaults_for` fills it in

# A field added after a release goes here with the value that older runs implicitly had. It is
# left out of the key at that value, so that old keys stay valid. None needs no entry.
LEGACY_VALUES: dict[str, Any] = {}


# Of what is no `Part`: "learner", "stream/aware", "fallback/fake" and so on. The rest are at 1.
REVISIONS: dict[str, int] = {}


def defaults_for(given: Mapping[str, Any]) -> Defaults:
    defaults = Defaults(given)
    benchmark = BENCHMARKS[defaults.choose("benchmark", "split-mnist", BENCHMARKS)]
    if given.get("backbone") and benchmark.on_backbone:
        benchmark = benchmark.on_backbone
    method = METHODS[defaults.choose("method", "ebm", METHODS)]
    defaults.choose("stream", "aware", ("aware", "agnostic"))
    defaults["tasks"] = benchmark.tasks
    if not benchmark.repeats_classes:
        defaults["first_task"] = None
    APPROACHES[method.approach].fill(defaults, benchmark, method)
    return defaults


class _Axes(BaseModel):
    """The choice of parts, and the settings that belong to none of them."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)

    benchmark: str = "split-mnist"
    method: str = "ebm"
    objective: str | None = None
    stream: str = "aware"
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    iters: Count = _BY_PROTOCOL
    tasks: Count = _BY_PROTOCOL
    first_task: Count | None = None
    class_order: tuple[int, ...] | None = None
    evaluate_on: Literal["test", "validation"] = "test"
    evaluation_limit: Count | None = None
    fingerprint: str = _BY_PROTOCOL
    network: str = _BY_PROTOCOL
    width: Count | None = None
    precision: Literal["float32", "bfloat16", "float64"] = "float32"
    negatives: str | None = None
    fallback: Literal["recent", "seen", "fake"] | None = None
    loss: str | None = None
    wake: str | None = None
    optimiser: str | None = None
    batch_size: Count = 128
    memory: Count | None = None
    backbone: str | None = None


_TABLES = (BENCHMARKS, FEATURES, LOSSES, WAKES, UPDATERS, METHODS)
_KINDS = {
    name: part.kind(name)
    for part in (*(part for table in _TABLES for part in table.values() if not part.code), SUMS)
    for name in part.settings
    if name not in _Axes.model_fields
}
if TYPE_CHECKING:

    class _WithSettings(_Axes):
        def __getattr__(self, name: str) -> Any: ...
else:
    # The part that owns a setting checks it, since a user's part may use the name in its own way.
    _WithSettings = create_model(
        "_WithSettings", __base__=_Axes, **dict.fromkeys(_KINDS, (Any, None))
    )


def _kind(name: str, owner: Part) -> Any:
    if isinstance(owner, Recipe) and name in _KINDS:  # so that a user's method keeps its keys
        with suppress(InputError):
            if (default := owner.settings[name]) is not None:
                checked(name, default, _KINDS[name])
            return _KINDS[name]
    return owner.kind(name)


def _stated(given: Mapping[str, Any]) -> dict[str, Any]:
    own = [name for table in REGISTRIES.values() for p in table.own.values() for name in p.settings]
    for name, value in given.items():
        if name not in RunSpec.model_fields and name not in LEGACY_VALUES:
            check_choice("field", name, [*RunSpec.model_fields, *own])
        if isinstance(value, bool) and name in _Axes.model_fields:
            raise InputError(f"{name} cannot be {value}.")
    given = {**given, "backbone": full_name(given.get("backbone"))}
    given |= {"memory": None} if str(given.get("memory")) == "0" else {}
    if isinstance(order := given.get("class_order"), str):
        given["class_order"] = order.strip("[]() ").split(",")
    return {name: value for name, value in given.items() if value is not None}


def _idle(given: Mapping[str, Any], defaults: Defaults) -> list[str]:
    always = {"class_order", "evaluation_limit", *defaults, *LEGACY_VALUES}
    fields = RunSpec.model_fields
    return [n for n in given if n not in always and (n not in fields or fields[n].default is None)]


def without_effect(settings: Mapping[str, Any]) -> list[str]:
    """The settings that no part of this run takes."""
    return _idle(given := _stated(settings), defaults_for(given))


class RunSpec(_WithSettings):
    """One run. Unset fields take the papers' values; fields that do not apply stay None.

    A registered part's settings are fields too. Bad settings raise a `ValueError` that names the
    field.
    """

    @model_validator(mode="wrap")
    @classmethod
    def _fill_in(cls, given: Any, build: Callable[[Any], Self]) -> Self:
        if not isinstance(given, Mapping):
            return build(given)
        defaults = defaults_for(given := _stated(given))
        for name in _idle(given, defaults):
            part = "loss {loss}" if "loss" in defaults else "network {network}"
            run = f"method {{method}}, {part}, on {{benchmark}}".format(**defaults)
            raise InputError(f"{name} has no effect with {run}. Leave it out.")
        fields = defaults | given
        if fields["tasks"] is None:
            raise InputError("benchmark 'custom' needs your data: use --data PATH --tasks N.")
        for name, owner in defaults.owners.items():
            if name not in _Axes.model_fields and fields[name] is not None:
                fields[name] = checked(name, fields[name], _kind(name, owner))
        spec = build(fields | {"fingerprint": fields["fingerprint"] or ""})
        spec.model_fields_set.intersection_update(given)  # other data brings other defaults
        return spec

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RunSpec) and dict(self) == dict(other)

    def __hash__(self) -> int:
        return hash(frozenset(dict(self).items()))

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
    return source_of(spec).for_network(spec.network)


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
    found |= {f"code/{axis}/{part.name}": part.code() for axis, part in parts.items() if part.code}
    others += ["replay"] * bool(spec.memory)
    return {name: REVISIONS.get(name, 1) for name in others} | found


def is_built_in(fields: Mapping[str, Any]) -> bool:
    """Whether every part that these fields name is one of ours."""
    names = ((table, fields.get(axis)) for axis, table in REGISTRIES.items())
    return all(
        name in (None, *FEATURES, "pretrained", *table.keys() - table.own.keys())
        for table, name in names
    )


def as_stored(fields: Mapping[str, Any]) -> RunSpec:
    """A stored spec as it stands, since its own parts may be absent here, or have changed."""
    fields = {name: tuple(x) if isinstance(x, list) else x for name, x in fields.items()}
    return RunSpec.model_construct(**dict(_WithSettings.model_validate(fields)))


def task_groups(spec: RunSpec, classes: int) -> list[Labels]:
    return benchmark_of(spec).groups(classes, spec.tasks, spec.first_task)


def check_tasks(spec: RunSpec, classes: int) -> None:
    if not benchmark_of(spec).repeats_classes and spec.tasks > classes:
        raise InputError(f"more tasks ({spec.tasks}) than classes ({classes}). Use fewer.")
    if spec.first_task and not 0 < spec.tasks - 1 <= classes - spec.first_task:
        raise InputError(
            f"first_task {spec.first_task} leaves {max(classes - spec.first_task, 0)} of the "
            f"{classes} classes for {spec.tasks - 1} more tasks. Change first_task or tasks."
        )
    if spec.class_order is not None and sorted(spec.class_order) != list(range(classes)):
        raise InputError(f"class_order must hold each of 0 to {classes - 1} once.")


def task_names(spec: RunSpec, classes: Sequence[str] | None = None) -> list[list[str]]:
    """The classes of each task, by name. Built-in benchmarks number theirs."""
    classes = classes or [str(label) for label in range(benchmark_of(spec).classes or 0)]
    order = spec.class_order or range(len(classes))
    groups = task_groups(spec, len(classes))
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
    names = ("benchmark", "method", "stream", "tasks", "first_task", "batch_size", "backbone")
    return defaults_for({name: getattr(spec, name) for name in names})["iters"]


def describe(spec: RunSpec) -> str:
    """The benchmark, method and seed, and whatever else differs from the defaults."""
    if spec.method not in METHODS:
        return f"{spec.benchmark} {spec.method} seed={spec.seed}"
    always = ("benchmark", "method", "stream", "backbone")
    usual = dict(defaults_for({name: getattr(spec, name) for name in always}))
    usual["iters"] = full_iters(spec) if benchmark_of(spec).classes else usual["iters"]
    usual = {name: field.default for name, field in RunSpec.model_fields.items()} | usual
    usual |= {"stream": "aware", "seed": None, "fingerprint": spec.fingerprint}
    changed = [f"{name}={value}" for name, value in spec if value not in (usual.get(name), None)]
    return " ".join([spec.benchmark, spec.method, *changed])


def taking(
    run: Mapping[str, Any], more: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, InputError]]:
    """The run with those of `more` that it takes, and why it refuses each of the rest."""
    changed, refusals = dict(run), dict[str, InputError]()
    for name in [*more] * 2:  # twice, since one setting may bring the part that takes another
        try:
            make_spec(**changed | {name: more[name]})
        except InputError as error:
            refusals[name] = error
        else:
            changed[name] = more[name]
            refusals.pop(name, None)
    return changed, refusals
