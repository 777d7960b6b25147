import pytest
import torch

from ebmlib._util.parts import REGISTRIES

torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    """No test sees the user's data or runs."""
    monkeypatch.setenv("EBMLIB_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("EBMLIB_DATA", str(tmp_path / "data"))


@pytest.fixture(autouse=True)
def no_parts_left_behind():
    yield
    for registry in REGISTRIES.values():
        for name in registry.users_parts:
            del registry[name]


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no GPU")
