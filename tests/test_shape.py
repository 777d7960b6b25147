"""Rules of the package's layout that import-linter cannot state."""

import ast
import re

from helpers import REPOSITORY

from ebmlib._benchmarks.benchmark import BENCHMARKS
from ebmlib.methods import METHODS

PACKAGE = REPOSITORY / "ebmlib"
TREES = {path: ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def test_few_files_lie_loose():
    assert len(list(PACKAGE.glob("*.py"))) <= 10


def test_no_module_uses_an_underscore_name_of_another():
    def private(name):
        return name.startswith("_") and not name.startswith("__")

    def defined(tree):
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                yield node.name
            elif isinstance(getattr(node, "ctx", None), ast.Store):
                yield getattr(node, "id", getattr(node, "attr", ""))

    ours = {name for tree in TREES.values() for name in defined(tree) if private(name)}
    for path, tree in TREES.items():
        used = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                used |= {alias.name for alias in node.names}
            elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") != "self":
                used.add(node.attr)
        assert not used & ours - set(defined(tree)), path


def test_code_seldom_asks_for_a_benchmark_or_a_method_by_name():
    names = {*BENCHMARKS, *METHODS}
    found = [
        f"{path.name}:{node.lineno}"
        for path, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare)
        and any(getattr(leaf, "value", None) in names for leaf in ast.walk(node))
        and re.search("method|benchmark|name", ast.unparse(node.left))
    ]
    assert len(found) < 15, found
