"""A digest of a user's code, so that an edit cannot bring back the results from before it."""

import dis
import hashlib
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_PLAIN = (type(None), bool, int, float, complex, str, bytes, np.generic, range)
_ASSIGNMENTS = ("STORE_GLOBAL", "STORE_DEREF")


def _bodies(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _bodies(constant)


class CodeDigest:
    """Follows a function or class into the helpers and constants that it names.

    Comments, docstrings and places in the file do not count. Libraries count by name alone.
    """

    def __init__(self, root: object) -> None:
        self.root, self.modules = root, set[ModuleType]()
        while isinstance(root, partial):
            root = root.func
        self._home = str(getattr(root, "__module__", "")).partition(".")[0]
        # A list or a dictionary counts as it was first met, since a part may keep notes in it.
        self._first_met: dict[int, tuple[object, str]] = {}
        self()

    def __call__(self) -> int:
        return int(hashlib.sha256(self._text(self.root, set()).encode()).hexdigest()[:12], 16)

    def _is_own(self, name: object) -> bool:
        """Whether the module of this name is the user's. If so, it is added to `modules`."""
        module, package = sys.modules.get(str(name)), str(name).partition(".")[0]
        if package in ("ebmlib", "torch", *sys.stdlib_module_names):
            return False
        file = getattr(module, "__file__", None) or ""
        is_own = package == self._home or not file.startswith(_INSTALLED)
        if is_own and module:
            self.modules.add(module)
        return is_own

    def _text(self, item: Any, visited: set[int]) -> str:
        """Any object as text that changes when the object's behaviour may."""
        if isinstance(item, _PLAIN):
            return repr(item)
        if isinstance(item, tuple):
            return f"({self._joined(item, visited)})"
        if isinstance(item, frozenset | set):
            return str(sorted(self._text(one, visited) for one in item))
        if id(item) in visited:
            return "again"
        visited = visited | {id(item)}
        if (pieces := self._pieces_of_code(item)) is not None:
            return self._joined(pieces, visited)
        if isinstance(item, type | ModuleType) or hasattr(item, "__qualname__"):
            return item.__name__
        return self._text_of_data(item, visited)

    def _joined(self, items: Iterable[Any], visited: set[int]) -> str:
        return ",".join([self._text(item, visited) for item in items])

    def _pieces_of_code(self, item: Any) -> Iterable[Any] | None:
        """What a wrapper, or a user's function or class, consists of. None for anything else."""
        if isinstance(item, partial):
            return item.func, item.args, *item.keywords.items()
        if isinstance(item, MethodType):
            return item.__func__, item.__self__
        if isinstance(item, staticmethod | classmethod | property):
            return [item.fget if isinstance(item, property) else item.__func__]
        if isinstance(item, FunctionType) and self._is_own(item.__globals__.get("__name__")):
            return self._uses(item)
        if isinstance(item, type) and self._is_own(item.__module__):
            members = [
                (name, member)
                for name, member in vars(item).items()
                if callable(member) or not name.startswith("__")
            ]
            return [item.__bases__, *members]
        return [item.__wrapped__] if hasattr(item, "__wrapped__") else None

    def _text_of_data(self, item: Any, visited: set[int]) -> str:
        if id(item) not in self._first_met:
            self._first_met[id(item)] = item, self._joined(self._content(item), visited)
        # Functions in a table are followed afresh, since their own helpers may have changed.
        held = list(item.values()) if isinstance(item, dict) else item
        functions = []
        if isinstance(held, list):
            functions = [one for one in held if isinstance(one, FunctionType)]
        return self._joined([type(item), self._first_met[id(item)][1], *functions], visited)

    def _content(self, item: Any) -> list[Any]:
        """The values that a data object holds."""
        if isinstance(item, torch.nn.Module):
            return [repr(item), *item.state_dict().values()]
        if torch.is_tensor(item):
            item = item.detach().cpu().double().numpy()
        if isinstance(item, np.ndarray):
            return [item.shape, hashlib.sha256(item.tobytes()).hexdigest()]
        if isinstance(item, Mapping | list):
            return list(item.items() if isinstance(item, Mapping) else item)
        is_own = self._is_own(type(item).__module__) or type(item).__name__.endswith("Namespace")
        return list(getattr(item, "__dict__", {}).items()) if is_own else []

    def _uses(self, function: FunctionType) -> Iterator[Any]:
        """A function's defaults, its bytecode, and the globals and closures that it reads."""
        yield function.__defaults__, *(function.__kwdefaults__ or {}).items()
        steps = [step for body in _bodies(function.__code__) for step in dis.get_instructions(body)]
        # Constants by their value, since a docstring shifts their numbers.
        yield tuple(
            (
                step.opname,
                step.argval if isinstance(step.argval, (*_PLAIN, tuple, frozenset)) else None,
            )
            for step in steps
        )
        counters = {step.argval for step in steps if step.opname in _ASSIGNMENTS}
        names = dict.fromkeys(step.argval for step in steps if isinstance(step.argval, str))
        scope = {
            s.argval: function.__globals__.get(s.argval) for s in steps if s.opname == "LOAD_GLOBAL"
        }
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # the cell is still empty
                scope[name] = cell.cell_contents
        for name, value in scope.items():
            if isinstance(value, ModuleType) and self._is_own(value.__name__):
                yield tuple(vars(value).get(member) for member in names)
            elif name not in counters:
                yield value
