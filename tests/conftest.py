import os

import pytest
import torch

torch.set_num_threads(1)


@pytest.fixture(scope="session")
def converted(tmp_path_factory):
    """The demo's datasets are converted once, for all tests and all xdist workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "converted"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture
def new_store(tmp_path_factory, converted, monkeypatch):
    """Switch to an empty run store."""

    def switch():
        root = tmp_path_factory.mktemp("store")
        (root / "datasets").mkdir()
        (root / "datasets" / "demo").symlink_to(converted)
        monkeypatch.setenv("CLREPRO_RUNS", str(root))
        return root

    return switch


@pytest.fixture(autouse=True)
def store_root(new_store):
    return new_store()
