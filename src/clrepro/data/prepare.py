"""Convert a dataset once, describe it, and check the converted copy before each use."""

import logging
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from clrepro import plugins
from clrepro.data import catalog
from clrepro.data.arrays import Arrays
from clrepro.files import read_json, replacing_folder, write_json
from clrepro.fingerprint import digest, with_imports
from clrepro.paths import raw_data_root

FORMAT = 1
INFO = "info.json"
EXAMPLE_DIGITS = 3

log = logging.getLogger(__name__)


def prepare(dataset: str, profile: str, folder: Path, source: str | None = None) -> dict[str, Any]:
    """Make sure that `folder` holds the converted dataset, and return its description.

    `source` is a fingerprint of raw files that may change, which the copy must have come from.
    """
    origin = {"converter": converter(dataset, profile)} | ({"source": source} if source else {})
    if (info := _intact(folder)) and origin.items() <= info.items():
        return info
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        info = _intact(folder)
        if info and "converter" not in info and dataset in catalog.REAL:
            # The first release noted no converter, and made the arrays that ours makes.
            write_json(folder / INFO, info := info | origin, indent=None)
        if info and origin.items() <= info.items():
            return info
        if folder.exists() and not info:
            log.warning("%s is damaged; converting it again", folder)
        arrays, names = _load(dataset, profile)
        info = _describe(dataset, arrays) | names | origin
        with replacing_folder(folder) as partial:
            arrays.save(partial)
            write_json(partial / INFO, info, indent=None)
        return info


def converter(dataset: str, profile: str) -> str:
    """A digest of the code that reads the raw files."""
    return digest(
        with_imports([Path(__file__).parent / "sources" / f"{_module(dataset, profile)}.py"])
    )


def _module(dataset: str, profile: str) -> str:
    if dataset.startswith(catalog.OWN):
        return "own"
    return "demo" if profile == "demo" else "cifar" if dataset.startswith("cifar") else dataset


def _load(dataset: str, profile: str) -> tuple[Arrays, dict[str, Any]]:
    # By name, since some take seconds to import.
    load = import_module(f"clrepro.data.sources.{(module := _module(dataset, profile))}").load
    if module == "own":
        name = dataset.removeprefix(catalog.OWN)
        arrays, class_names = load(plugins.found("datasets")[name])
        return arrays, {"title": name, "class_names": class_names}
    arguments: list[Any] = [raw_data_root()] * (module != "demo") + [dataset] * (module != dataset)
    return load(*arguments), {"title": catalog.facts(dataset, profile).title}


def _intact(folder: Path) -> dict[str, Any] | None:
    try:
        info = read_json(folder / INFO)
        return info if info["digest"] == Arrays.open(folder).digest() else None
    except OSError, ValueError, KeyError, EOFError:
        return None


def _describe(dataset: str, arrays: Arrays) -> dict[str, Any]:
    per_class = np.bincount(arrays.train_labels)
    info = {
        "format": FORMAT,
        "digest": arrays.digest(),
        "shape": list(arrays.train_images.shape[1:]),
        "classes": len(per_class),
        "train": len(arrays.train_labels),
        "test": len(arrays.test_labels),
        "smallest_class": int(per_class.min()),
        "largest_class": int(per_class.max()),
    }
    if dataset == "mnist":  # HM's Fig. 3d shows a few digits
        firsts = np.unique(arrays.train_labels, return_index=True)[1][2 : 2 + EXAMPLE_DIGITS]
        info["examples"] = [image.tobytes().hex() for image in arrays.train_images[firsts]]
    return info
