"""Rules of the package's layout that import-linter cannot state."""

import ast
import inspect
import subprocess
import sys

from helpers import REPOSITORY

import ebmlib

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


def test_only_the_lazy_top_level_and_the_flag_import_by_name():
    users = {path.name for path in TREES if "import_module" in path.read_text()}
    assert users == {"__init__.py", "settings.py"}  # `ebmlib.X`, and --import


def test_a_trainer_loads_no_application_and_none_of_their_libraries():
    script = """import sys, torch, ebmlib
model = ebmlib.models.build_network("gated", (3,), 4)
ebmlib.Trainer(model, regulariser=ebmlib.methods.EWC()).train_task((torch.eye(3), [0, 1, 2]))
print(*sys.modules)"""
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "ebmlib.trainer" in loaded
    applications = {f"ebmlib.{name}" for name in ("_experiments", "_estimator", "_inputs", "book")}
    assert not loaded & {"pandas", "sklearn", "timm", *applications}


def test_each_public_name_has_a_docstring():
    modules = [ebmlib, *(getattr(ebmlib, name) for name in ebmlib._PUBLIC_MODULES)]
    public = [getattr(module, name) for module in modules for name in module.__all__]
    for each in filter(inspect.isclass, list(public)):
        members = {name: member for name, member in vars(each).items() if name[0] != "_"}
        public += [m for m in members.values() if inspect.isfunction(m) or isinstance(m, property)]
    assert [each for each in public if not each.__doc__ and "_request" not in repr(each)] == []
