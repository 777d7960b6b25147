"""Settling a learner's settings: which ones apply, and the value of each.

A setting takes the first of these that has a value for it:

1. what the user gave;
2. the result of a validation search on this benchmark;
3. what a chosen part implies, as the method `bgd` implies its own learning rate;
4. the `Defaults` of the benchmark, or of a user's own data;
5. the default of the part that owns the setting.
"""

from collections import ChainMap
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from ebmlib._config.defaults import Defaults, Settings
from ebmlib._lda.features import FEATURES
from ebmlib._training.objective import Fallback
from ebmlib._training.optimisers import OPTIMISERS
from ebmlib._util.errors import InputError, check_choice
from ebmlib._util.parts import REGISTRIES, Part, by_name
from ebmlib._util.validation import PositiveInt, Seed, checked
from ebmlib.losses import LOSSES
from ebmlib.methods import METHODS, Method, _bgd, _wake_sleep
from ebmlib.models._networks import NETWORKS
from ebmlib.negatives import NEGATIVES, ONE_NEGATIVE_NAMES

_OPTIMISERS = OPTIMISERS | by_name(_bgd.OPTIMISER)
# The settings that no part owns. They apply to some methods or all.
_GENERAL = (
    *("method", "objective", "network", "negatives", "loss", "wake", "optimiser"),
    *("seed", "iters", "batch_size", "width", "memory", "fallback"),
)
PART_SETTING_TYPES = {
    name: part.setting_type(name)
    for table in (FEATURES, LOSSES, _wake_sleep.READINGS, _OPTIMISERS, METHODS)
    for part in table.values()
    for name in part.settings
    if name not in _GENERAL and part.is_built_in
}


class _Resolver:
    """Collects in `values` each setting that applies, as parts are chosen one after another."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.tuned: Settings = {}
        self.implied: Settings = {}
        self.of_the_data: Settings = {}
        self._sources = ChainMap(dict(given), self.tuned, self.implied, self.of_the_data)
        self.values: Settings = {}
        self._owners: dict[str, Part] = {}

    def set(self, name: str, default: Any, annotation: Any) -> None:
        """A default may be a function of the values so far."""
        value = self._sources.get(name, default(self.values) if callable(default) else default)
        self.values[name] = None if value is None else checked(name, value, annotation)

    def choose(self, name: str, default: str, choices: Collection[str], where: str = "") -> str:
        self.values[name] = self._sources.get(name, default)
        check_choice(name + where, self.values[name], choices)
        return self.values[name]

    def pick(self, name: str, default: str, parts: Mapping[str, Part], where: str = "") -> None:
        """Choose a part, and with it its settings."""
        self.add(parts[self.choose(name, default, parts, where)])

    def add(self, part: Part) -> None:
        self.implied.update(part.implies)
        for name, default in part.settings.items():
            if (other := self._owners.setdefault(name, part)) is not part:
                raise InputError(
                    f"{other.name!r} and {part.name!r} both have a setting {name!r}. Rename yours."
                )
            self.set(name, default, _setting_type(part, name))


def _setting_type(part: Part, name: str) -> Any:
    """A method's `strength`, and any other name that we use too, has our type if that fits."""
    if isinstance(part, Method) and name in PART_SETTING_TYPES:
        with suppress(InputError):
            if (default := part.settings[name]) is not None:
                checked(name, default, PART_SETTING_TYPES[name])
            return PART_SETTING_TYPES[name]
    return part.setting_type(name)


def stated(given: Mapping[str, Any]) -> Settings:
    """Without the values that mean "as usual": None, and a memory of 0."""
    return {
        name: value
        for name, value in given.items()
        if value is not None and (name, str(value)) != ("memory", "0")
    }


def check_names(given: Collection[str], others: Collection[str] = ()) -> None:
    """Refuse a name that is no learner's setting, and not among `others`."""
    registered = [part for table in REGISTRIES.values() for part in table.users_parts.values()]
    known = dict.fromkeys([*others, *_GENERAL, *PART_SETTING_TYPES])
    known |= {name: None for part in registered for name in part.settings}
    for name in given:
        check_choice("field", name, known)


def resolve(given: Mapping[str, Any], defaults: Defaults, data_name: str) -> Settings:
    """A checked value for each setting that applies to the learner, and none for the rest.

    `given` holds `stated` values. Those that do not apply are passed over.
    """
    resolver = _Resolver(given)
    method = METHODS[resolver.choose("method", "ebm", METHODS)]
    resolver.implied.update(method.implies)
    resolver.set("seed", 0, Seed)
    resolver.set("batch_size", 128, PositiveInt)
    if method.uses_gradients:
        _resolve_trainer(resolver, method, defaults, f" for {data_name}")
    else:
        _resolve_lda(resolver, method, defaults, data_name)
    return resolver.values


def _resolve_trainer(resolver: _Resolver, method: Method, defaults: Defaults, where: str) -> None:
    resolver.of_the_data.update(defaults.gradient)
    resolver.set("iters", defaults.iters, PositiveInt)
    resolver.set("width", defaults.width, PositiveInt)
    resolver.set("memory", None, PositiveInt)
    is_ebm = method.family == "ebm"
    network = defaults.ebm_network if is_ebm else "classifier"
    resolver.pick("network", network, _networks(defaults), where)

    # The objective is a short name for the negatives, so either one gives the other's default.
    by_objective = {"softmax": "all-seen", "ebm": defaults.one_negative}
    usual = resolver.choose("negatives", by_objective["ebm" if is_ebm else "softmax"], NEGATIVES)
    objective = resolver.choose("objective", _objective_of(usual), by_objective)
    resolver.pick("negatives", by_objective[objective], NEGATIVES)
    if objective == "ebm":
        resolver.set("fallback", "recent", Fallback)

    resolver.tuned.update(defaults.tuned(resolver.values) if defaults.tuned else {})
    resolver.pick("optimiser", "adam", _OPTIMISERS)
    resolver.add(method)
    if "wake" in method.implies:
        resolver.pick("wake", method.implies["wake"], _wake_sleep.READINGS)
    resolver.pick("loss", "likelihood", LOSSES)


def _resolve_lda(resolver: _Resolver, method: Method, defaults: Defaults, data_name: str) -> None:
    if defaults.gaussian is None:
        raise InputError(f"{method.name} does not apply to {data_name}. Choose another method.")
    resolver.of_the_data.update(defaults.gaussian)
    resolver.set("iters", None, PositiveInt)  # by default one pass, whose length the caller knows
    resolver.pick("network", "raw", defaults.features, f" for {method.name} on {data_name}")
    resolver.tuned.update(defaults.tuned(resolver.values) if defaults.tuned else {})
    resolver.add(method)


def _objective_of(negatives: str) -> str:
    return "softmax" if negatives == "all-seen" else "ebm"


def _networks(defaults: Defaults) -> dict[str, Part]:
    return {**defaults.networks, **NETWORKS.users_parts}


def check_all_apply(names: Collection[str], settings: Settings, data_name: str) -> None:
    """Refuse a given setting that is not among the resolved ones."""
    for name in names:
        if name not in settings:
            part = "loss" if "loss" in settings else "network"
            raise InputError(
                f"{name} has no effect with method {settings['method']}, {part} {settings[part]}, "
                f"on {data_name}. Leave it out."
            )


def check_combination(settings: Mapping[str, Any]) -> None:
    """Refuse choices that are each valid, but do not go together."""
    if not METHODS[settings["method"]].uses_gradients:
        return
    objective, negatives, loss = settings["objective"], settings["negatives"], settings["loss"]
    if objective != _objective_of(negatives):
        raise InputError(
            f"objective {objective} contradicts negatives {negatives}: "
            "softmax means all-seen. Set only one of the two."
        )
    are_built_in = LOSSES[loss].is_built_in and NEGATIVES[negatives].is_built_in
    if are_built_in and loss != "likelihood" and negatives not in ONE_NEGATIVE_NAMES:
        raise InputError(
            f"loss {loss} compares one negative. "
            f"Set negatives to one of: {', '.join(ONE_NEGATIVE_NAMES)}."
        )
    if (settings["optimiser"] == "bgd") != (settings["method"] == "bgd"):
        raise InputError("optimiser bgd and method bgd only go together. Leave out optimiser.")


def chosen_parts(settings: Mapping[str, Any], defaults: Defaults) -> dict[str, Part]:
    """The parts that resolved settings name, each under the setting that chose it."""
    uses_gradients = METHODS[settings["method"]].uses_gradients
    tables: dict[str, Mapping[str, Part]] = {
        "network": _networks(defaults) if uses_gradients else defaults.features,
        "negatives": NEGATIVES,
        "loss": LOSSES,
        "wake": _wake_sleep.READINGS,
        "optimiser": _OPTIMISERS,
        "method": METHODS,
    }
    return {kind: table[settings[kind]] for kind, table in tables.items() if settings.get(kind)}
