"""Every choice that affects a run's result."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, create_model, model_validator

from ebmlib._config import resolve
from ebmlib._config.defaults import Settings
from ebmlib._experiments.benchmarks import BENCHMARKS, Benchmark
from ebmlib._inputs.backbones import full_name
from ebmlib._lda.features import FEATURES, PRETRAINED
from ebmlib._util.errors import InputError, check_choice
from ebmlib._util.parts import REGISTRIES, Part
from ebmlib._util.tensors import Labels
from ebmlib._util.validation import PositiveInt, checked, explain, split_list
from ebmlib.methods import METHODS

# Of what is no `Part`: "learner", "stream/aware", "fallback/fake" and so on. The rest are at 1.
REVISIONS: dict[str, int] = {}


class _Fields(BaseModel):
    """The choice of parts, and the settings that belong to none of them.

    None is left out of a run's key. So a new field defaults to None, or comes with a migration.
    """

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)

    benchmark: str
    method: str
    objective: str | None = None
    stream: str
    seed: int
    iters: int
    tasks: int
    first_task: int | None = None
    class_order: tuple[int, ...] | None = None
    evaluate_on: Literal["test", "validation"]
    evaluation_limit: PositiveInt | None = None
    fingerprint: str
    network: str
    width: int | None = None
    precision: Literal["float32", "bfloat16", "float64"]
    negatives: str | None = None
    fallback: str | None = None
    loss: str | None = None
    wake: str | None = None
    optimiser: str | None = None
    batch_size: int
    memory: int | None = None
    backbone: str | None = None


if TYPE_CHECKING:

    class _AllFields(_Fields):
        def __getattr__(self, name: str) -> Any: ...
else:
    # The built-in parts' settings are fields too. The part that owns one checks its value.
    _names = [name for benchmark in BENCHMARKS.values() for name in benchmark.settings]
    _names += resolve.PART_SETTING_TYPES
    _AllFields = create_model("_AllFields", __base__=_Fields, **dict.fromkeys(_names, (Any, None)))


def _stated(given: Mapping[str, Any]) -> Settings:
    """The given settings that have a value. An unknown name is refused."""
    resolve.check_names(given, others=_AllFields.model_fields)
    for name, value in given.items():
        if isinstance(value, bool) and name in _Fields.model_fields:
            raise InputError(f"{name} cannot be {value}.")
    given = {**given, "backbone": full_name(given.get("backbone"))}
    if isinstance(order := given.get("class_order"), str):
        given["class_order"] = split_list(order)
    return resolve.stated(given)


def _resolved(given: Settings) -> Settings:
    """A value for each setting that applies to the run: the learner's, then the protocol's."""
    name, stream = given.get("benchmark", "split-mnist"), given.get("stream", "aware")
    check_choice("benchmark", name, BENCHMARKS)
    check_choice("stream", stream, ("aware", "agnostic"))
    benchmark = _with_backbone(name, given.get("backbone"))
    settings = resolve.resolve(given, benchmark.defaults_on(stream), name)
    benchmark = benchmark.for_network(settings["network"])

    for setting, default in benchmark.settings.items():
        if setting in settings:
            raise InputError(f"{name} has a setting {setting!r} too. Rename that of your part.")
        value = given.get(setting, default)
        settings[setting] = checked(setting, value, benchmark.setting_type(setting))
    counts = {"tasks": benchmark.tasks} | (
        {} if benchmark.repeats_classes else {"first_task": None}
    )
    for setting, default in counts.items():
        settings[setting] = checked(setting, given.get(setting, default), PositiveInt | None)
    usual = {
        "benchmark": name,
        "stream": stream,
        "class_order": None,
        "evaluate_on": "test",
        "evaluation_limit": None,
        "precision": "float32",
        "fingerprint": benchmark.published_fingerprint(settings) or "",
    }
    settings |= {setting: given.get(setting, default) for setting, default in usual.items()}
    settings["iters"] = settings["iters"] or _steps_of_one_pass(benchmark, settings)
    return settings


def _steps_of_one_pass(benchmark: Benchmark, settings: Settings) -> int:
    """Enough batches to cover the largest task."""
    first = settings.get("first_task") or 0
    classes = (benchmark.classes or 1) - first
    if not benchmark.repeats_classes:
        later_tasks = (settings["tasks"] or 1) - bool(first)
        classes = math.ceil(classes / max(later_tasks, 1))
    return math.ceil(max(first, classes) * benchmark.largest_class / settings["batch_size"])


def without_effect(settings: Mapping[str, Any]) -> list[str]:
    """The settings that no part of this run takes."""
    given = _stated(settings)
    applicable = _resolved(given)
    return [name for name in given if name not in applicable]


class RunSpec(_AllFields):
    """One run. Unset fields take the papers' values; fields that do not apply stay None.

    A registered part's settings are fields too. Bad settings raise a `ValueError` that names the
    field.
    """

    @model_validator(mode="wrap")
    @classmethod
    def _fill_in(cls, given: Any, build: Callable[[Any], Self]) -> Self:
        if not isinstance(given, Mapping):
            return build(given)
        given = _stated(given)
        settings = _resolved(given)
        resolve.check_all_apply(given, settings, settings["benchmark"])
        if settings["tasks"] is None:
            raise InputError("benchmark 'custom' needs your data: use --data PATH --tasks N.")
        spec = build(settings)
        spec.model_fields_set.intersection_update(given)  # other data brings other defaults
        return spec

    @model_validator(mode="after")
    def _refuse_nonsense(self) -> Self:
        if classes := benchmark_of(self).classes:
            check_tasks(self, classes)
        method = METHODS[self.method]
        if self.stream == "agnostic" and method.needs_boundaries:
            usable = ", ".join(name for name in METHODS if not METHODS[name].needs_boundaries)
            raise InputError(
                f"{self.method} needs task boundaries, and the agnostic stream has none. "
                f"Use the aware stream, or one of: {usable}."
            )
        if self.precision == "bfloat16" and not method.uses_gradients:
            raise InputError(f"{self.method} needs precision float32 or float64.")
        resolve.check_combination(dict(self))
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RunSpec) and dict(self) == dict(other)

    def __hash__(self) -> int:
        return hash(frozenset(dict(self).items()))

    @property
    def key(self) -> str:
        """The SHA-256 of the spec's canonical JSON. Stores find runs by it."""
        fields = self.model_dump(mode="json", exclude_none=True)
        canonical = json.dumps(fields, sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(canonical.encode()).hexdigest()


def make_spec(**settings: Any) -> RunSpec:
    """`RunSpec`, with any complaint as one line."""
    try:
        return RunSpec(**settings)
    except ValidationError as error:
        raise InputError(explain(error)) from None


def stored_spec(fields: Mapping[str, Any]) -> RunSpec:
    """A record's spec. One with a user's parts is not checked, since they may be absent."""
    for kind, table in REGISTRIES.items():
        built_in = table.keys() - table.users_parts.keys()
        if fields.get(kind) not in (None, *built_in, *FEATURES, PRETRAINED.name):
            hashable = {key: tuple(x) if isinstance(x, list) else x for key, x in fields.items()}
            return RunSpec.model_construct(**dict(_AllFields.model_validate(hashable)))
    return RunSpec.model_validate(fields)


def with_overrides(
    run: Mapping[str, Any], overrides: Mapping[str, Any]
) -> tuple[Settings, dict[str, InputError]]:
    """The run with those overrides that it takes, and why it refuses each of the rest."""
    changed, refusals = dict(run), dict[str, InputError]()
    for name in [*overrides] * 2:  # twice, since one setting may bring the part that takes another
        try:
            make_spec(**changed | {name: overrides[name]})
        except InputError as error:
            refusals[name] = error
        else:
            changed[name] = overrides[name]
            refusals.pop(name, None)
    return changed, refusals


def _with_backbone(name: str, backbone: str | None) -> Benchmark:
    benchmark = BENCHMARKS[name]
    return benchmark.on_backbone if backbone and benchmark.on_backbone else benchmark


def benchmark_of(spec: RunSpec) -> Benchmark:
    """The benchmark in the form that the run reads: as images, pixels or a backbone's features."""
    return _with_backbone(spec.benchmark, spec.backbone).for_network(spec.network)


def parts_of(spec: RunSpec) -> dict[str, Part]:
    """The run's parts, each under the field that names it."""
    parts = resolve.chosen_parts(dict(spec), benchmark_of(spec).defaults)
    return parts | {"benchmark": BENCHMARKS[spec.benchmark]}


def uses_gradients(spec: RunSpec) -> bool:
    return METHODS[spec.method].uses_gradients


def revisions(spec: RunSpec) -> dict[str, int]:
    """The revision of all that takes part, and a digest of the code of each part of a user's."""
    names = ["learner", f"stream/{spec.stream}"]
    if spec.fallback:
        names.append(f"fallback/{spec.fallback}")
    if spec.memory:
        names.append("replay")
    found = {name: REVISIONS.get(name, 1) for name in names}
    for kind, part in parts_of(spec).items():
        found[f"{kind}/{part.name}"] = part.revision
        if part.code_digest:
            found[f"code/{kind}/{part.name}"] = part.code_digest()
    return found


def task_groups(spec: RunSpec, classes: int) -> list[Labels]:
    """Each task's classes, as places in the class order."""
    return benchmark_of(spec).groups(classes, spec.tasks, spec.first_task)


def check_tasks(spec: RunSpec, classes: int) -> None:
    """Refuse tasks, or a class order, that this many classes cannot fill."""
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


def _usual_for(spec: RunSpec, *names: str) -> Settings:
    """The defaults of a run that shares only its benchmark, method and stream, and these fields."""
    shared = ("benchmark", "backbone", "method", "stream", *names)
    return _resolved(resolve.stated({name: getattr(spec, name) for name in shared}))


def full_iters(spec: RunSpec) -> int:
    """The papers' steps per task; for `gaussian`, those of one pass."""
    if benchmark_of(spec).classes is None:
        return spec.iters
    return _usual_for(spec, "tasks", "first_task", "batch_size")["iters"]


def describe(spec: RunSpec) -> str:
    """The benchmark, method and seed, and whatever else differs from the defaults."""
    if spec.method not in METHODS:
        return f"{spec.benchmark} {spec.method} seed={spec.seed}"
    usual = _usual_for(spec) | {"stream": "aware", "seed": None, "backbone": None}
    usual["fingerprint"] = spec.fingerprint
    if benchmark_of(spec).classes:
        usual["iters"] = full_iters(spec)
    changed = [f"{name}={value}" for name, value in spec if value not in (usual.get(name), None)]
    return " ".join([spec.benchmark, spec.method, *changed])
