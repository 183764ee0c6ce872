"""miniImageNet with its 100 classes pooled, from the three pickles or a folder per class."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sized
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from clrepro.data.arrays import Arrays
from clrepro.data.sources.download import download
from clrepro.data.sources.faults import BadFile, advising, checksum, decoding, refuse_web_page
from clrepro.data.sources.images import read_images
from clrepro.data.sources.pickles import read_data_pickle

URL = "https://zenodo.org/record/7978538/files/"
PICKLE = "mini-imagenet-cache-{}.pkl"
CLASSES = {"train": 64, "validation": 16, "test": 20}
# Two copies circulate: Zenodo's, and the one that FSL-Mate lists.
KNOWN_MD5 = {
    "train": {"ee4e80dc7b716f3ceec891d199b5277a", "069993a77e65a83bbf8f8de4c9dcca68"},
    "validation": {"c1145a80890b88d54a67d6e0022d53a5", "f87ddf9b5211920dd73520274371eb6a"},
    "test": {"389b6c59d348b2e1ae9610f00a5e6724", "12158d649fd08945294de4ad38cda81d"},
}
FOLDER = re.compile(r"mini[-_ ]?imagenet", re.IGNORECASE)
SUBFOLDERS = ("train", "val", "validation", "test")
WORDNET_ID = re.compile(r"n\d{8}")
IMAGE_NAME = re.compile(r"[^.].*\.(jpe?g|png)", re.IGNORECASE)
TRAIN_PER_CLASS, TEST_PER_CLASS = 500, 100
SIZE = 84

log = logging.getLogger(__name__)


def load(root: Path) -> Arrays:
    remedy = (
        f"Put {URL}{PICKLE.format('{train,validation,test}')} in {root}, or one folder per "
        f"WordNet id in {root / 'miniimagenet'}, after moving any damaged copy away"
    )
    with advising("miniimagenet", remedy):
        folder = max((f for f in root.glob("*/") if FOLDER.fullmatch(f.name)), default=None)
        if folder and not all((root / PICKLE.format(split)).exists() for split in CLASSES):
            train, test = _from_folder(folder)
        else:
            train, test = _from_pickles(root)
    labels = np.arange(sum(CLASSES.values()), dtype=np.int64)
    return Arrays(train, labels.repeat(TRAIN_PER_CLASS), test, labels.repeat(TEST_PER_CLASS))


def _from_folder(folder: Path) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    files: dict[str, list[Path]] = defaultdict(list)
    named = {path.name.lower(): path for path in folder.iterdir()}
    for subfolder in [folder, *(named[name] for name in SUBFOLDERS if name in named)]:
        for path in subfolder.glob("n*"):
            if WORDNET_ID.fullmatch(path.name):
                files[path.name] += sorted(
                    f for f in path.iterdir() if IMAGE_NAME.fullmatch(f.name)
                )
    _require_complete(folder, files, sum(CLASSES.values()))
    train = [file for name in sorted(files) for file in files[name][:TRAIN_PER_CLASS]]
    test = [file for name in sorted(files) for file in files[name][TRAIN_PER_CLASS:]]
    return (
        read_images(train, SIZE, "miniImageNet (train)"),
        read_images(test, SIZE, "miniImageNet (test)"),
    )


def _from_pickles(root: Path) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    classes: dict[str, NDArray[np.uint8]] = {}
    with tqdm(CLASSES, desc="Reading miniImageNet", unit=" files", leave=False) as progress:
        for split in progress:
            path, read = root / PICKLE.format(split), partial(_read_pickle, split=split)
            found = read(path) if path.exists() else download([URL + path.name], path, read)
            if repeated := found.keys() & classes.keys():
                raise BadFile(path, f"repeats class {min(repeated)} of another pickle")
            classes |= found
    train = np.empty((len(classes), TRAIN_PER_CLASS, 3, SIZE, SIZE), dtype=np.uint8)
    test = np.empty((len(classes), TEST_PER_CLASS, 3, SIZE, SIZE), dtype=np.uint8)
    for label, name in enumerate(sorted(classes)):
        images = classes.pop(name).transpose(0, 3, 1, 2)
        train[label], test[label] = images[:TRAIN_PER_CLASS], images[TRAIN_PER_CLASS:]
    return train.reshape(-1, 3, SIZE, SIZE), test.reshape(-1, 3, SIZE, SIZE)


def _read_pickle(path: Path, split: str) -> dict[str, NDArray[np.uint8]]:
    refuse_web_page(path)
    with decoding(path, "a miniImageNet pickle"):
        content = read_data_pickle(path)
        images = content["image_data"]
        if images.dtype != np.uint8 or images.shape[1:] != (SIZE, SIZE, 3):
            raise BadFile(path, f"holds {images.dtype} {images.shape}, not {SIZE} px RGB bytes")
        classes = {str(name): images[rows] for name, rows in content["class_dict"].items()}
    _require_complete(path, classes, CLASSES[split])
    if checksum(path) not in KNOWN_MD5[split]:
        log.warning("%s has an unknown checksum, but is complete; using it", path.name)
    return classes


def _require_complete(source: Path, classes: Mapping[str, Sized], expected: int) -> None:
    if len(classes) != expected:
        raise BadFile(source, f"holds {len(classes)} classes, not {expected}")
    per_class = TRAIN_PER_CLASS + TEST_PER_CLASS
    for name in sorted(classes):
        if (count := len(classes[name])) != per_class:
            raise BadFile(source, f"holds {count} images of class {name}, not {per_class}")
