"""The store's converted copy of a user's dataset, which is the same in every profile."""

from pathlib import Path
from typing import Any

from clrepro import plugins
from clrepro.data.catalog import OWN, DatasetFacts
from clrepro.data.prepare import INFO, prepare
from clrepro.data.sources.own import fingerprint
from clrepro.files import read_json
from clrepro.paths import store_root


def folder_of(dataset: str) -> Path:
    return store_root() / "datasets" / dataset


def facts(dataset: str) -> DatasetFacts:
    file = folder_of(dataset) / INFO
    info = read_json(file) if file.exists() else refresh(dataset)
    shape = tuple(info["shape"])
    return DatasetFacts(info["classes"], shape, info["train"], info["test"], info["title"])


def refresh(dataset: str) -> dict[str, Any]:
    """Convert the dataset again if its files have changed."""
    source = plugins.found("datasets")[dataset.removeprefix(OWN)]
    return prepare(dataset, "paper", folder_of(dataset), fingerprint(source))
