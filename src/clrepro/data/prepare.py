"""Convert a dataset once, describe it, and check the converted copy before each use."""

import logging
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from clrepro.data import catalog
from clrepro.data.arrays import Arrays
from clrepro.files import read_json, replacing_folder, write_json
from clrepro.paths import raw_data_root

FORMAT = 1
INFO = "info.json"
EXAMPLE_DIGITS = 3

log = logging.getLogger(__name__)


def prepare(dataset: str, profile: str, folder: Path) -> dict[str, Any]:
    """Make sure that `folder` holds the converted dataset, and return its description."""
    if info := _intact(folder):
        return info
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        if info := _intact(folder):
            return info
        if folder.exists():
            log.warning("%s is damaged; converting it again", folder)
        arrays = _load(dataset, profile)
        info = _describe(dataset, profile, arrays)
        with replacing_folder(folder) as partial:
            arrays.save(partial)
            write_json(partial / INFO, info, indent=None)
        return info


def _load(dataset: str, profile: str) -> Arrays:
    if profile == "demo":
        return import_module("clrepro.data.sources.demo").load(dataset)
    return import_module(f"clrepro.data.sources.{dataset}").load(raw_data_root())


def _intact(folder: Path) -> dict[str, Any] | None:
    try:
        info = read_json(folder / INFO)
        return info if info["digest"] == Arrays.open(folder).digest() else None
    except (OSError, ValueError, KeyError, EOFError):
        return None


def _describe(dataset: str, profile: str, arrays: Arrays) -> dict[str, Any]:
    per_class = np.bincount(arrays.train_labels)
    info = {
        "format": FORMAT,
        "title": catalog.facts(dataset, profile).title,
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
