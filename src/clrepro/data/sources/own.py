"""A user's dataset: a folder per class, or an .npz file."""

import hashlib
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from tqdm import tqdm

from clrepro.data.arrays import Arrays
from clrepro.data.sources.faults import BadFile, decoding
from clrepro.errors import UserError

SIDE = 32
TEST_EVERY = 5  # without a split of its own, every fifth image of a class is a test image
IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp"}

Labelled = tuple[NDArray[np.uint8], NDArray[Any]]  # images, and a class name for each


def load(source: Path) -> tuple[Arrays, list[str]]:
    """The arrays, and the class names in the order of their labels."""
    try:
        parts = _from_folder(source) if source.is_dir() else _from_npz(source)
        return _numbered(source, *(parts if len(parts) == 2 else _split(*parts[0])))
    except BadFile as fault:
        raise UserError(f"{fault}. Put that right, or move it out of plugins/datasets.") from None


def fingerprint(source: Path) -> str:
    """Changes when a file is added, removed or rewritten."""
    files = _images(source) if source.is_dir() else [source]
    stats = [(str(f.relative_to(source)), f.stat().st_size, f.stat().st_mtime_ns) for f in files]
    return hashlib.sha256(ascii(stats).encode()).hexdigest()[:16]


def _from_folder(source: Path) -> list[Labelled]:
    subfolders = {folder.name.lower(): folder for folder in _visible(source)}
    split = {"train", "test"} <= subfolders.keys()
    return [
        _read_classes(f) for f in ([subfolders["train"], subfolders["test"]] if split else [source])
    ]


def _read_classes(folder: Path) -> Labelled:
    files, names = [], []
    for own in _visible(folder):
        if not (images := _images(own)):
            raise BadFile(own, "is a class with no images")
        files += images
        names += [unicodedata.normalize("NFC", own.name)] * len(images)
    pixels = np.empty((len(files), 3, SIDE, SIDE), np.uint8)
    for row, file in enumerate(tqdm(files, desc=f"Reading {folder.name}", leave=False, delay=1)):
        with decoding(file, "an image"), Image.open(file) as image:
            pixels[row] = _square(ImageOps.exif_transpose(image))
    return pixels, np.array(names)


def _square(image: Image.Image) -> NDArray[np.uint8]:
    """The central square in RGB, with transparency over black."""
    if image.mode.startswith("I;16"):  # Pillow would clip 16-bit grey, not scale it
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    opaque = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(ImageOps.fit(opaque.convert("RGB"), (SIDE, SIDE))).transpose(2, 0, 1)


def _from_npz(source: Path) -> list[Labelled]:
    with decoding(source, "an .npz of plain arrays"), np.load(source, allow_pickle=False) as file:
        arrays = {key.lower(): file[key] for key in file.files}
    for keys in ([("x_train", "y_train"), ("x_test", "y_test")], [("x", "y")]):
        if all(key in arrays for pair in keys for key in pair):
            return [_checked(source, arrays[x], arrays[y]) for x, y in keys]
    raise BadFile(
        source, f"holds {sorted(arrays)}, not x and y, or x_train, y_train, x_test and y_test"
    )


def _checked(source: Path, x: NDArray[Any], y: NDArray[Any]) -> Labelled:
    if x.ndim == 4 and x.shape[1] in (1, 3, 4) and x.shape[3] > 4:
        x = x.transpose(0, 2, 3, 1)
    x = x[..., 0] if x.ndim == 4 and x.shape[3] == 1 else x
    if not (x.ndim == 3 or (x.ndim == 4 and x.shape[3] in (3, 4))) or not x.size:
        raise BadFile(source, f"has images of shape {x.shape}, not N×H×W, N×H×W×C or N×C×H×W")
    if y.size != len(x):
        raise BadFile(source, f"has {len(x)} images and labels of shape {y.shape}; give one each")
    if x.dtype.kind not in "biuf" or not (x.min() >= 0 and x.max() <= 255):
        raise BadFile(source, "has pixels that are neither 0 to 1 nor 0 to 255")
    x = np.round(x * (255.0 if x.max() <= 1 else 1)).astype(np.uint8)
    return np.stack([_square(Image.fromarray(image)) for image in x]), y.ravel()


def _split(images: NDArray[np.uint8], names: NDArray[Any]) -> list[Labelled]:
    test = np.zeros(len(names), bool)
    for name in np.unique(names):
        test[np.flatnonzero(names == name)[TEST_EVERY - 1 :: TEST_EVERY]] = True
    return [(images[~test], names[~test]), (images[test], names[test])]


def _numbered(source: Path, train: Labelled, test: Labelled) -> tuple[Arrays, list[str]]:
    classes = np.union1d(train[1], test[1])
    if len(classes) < 2:
        raise BadFile(source, "has fewer than two classes; give each class a folder or a label")
    for name in classes:
        if (train[1] == name).sum() < 2 or name not in test[1]:
            raise BadFile(
                source, f"has too few images of '{name}' to train and test; give {TEST_EVERY}"
            )
    labels = [classes.searchsorted(names).astype(np.int64) for _, names in (train, test)]
    return Arrays(train[0], labels[0], test[0], labels[1]), list(map(str, classes))


def _visible(folder: Path) -> list[Path]:
    return sorted(f for f in folder.iterdir() if f.is_dir() and not _stray(f.name))


def _images(folder: Path) -> list[Path]:
    files = (f for f in folder.rglob("*") if f.suffix.lower() in IMAGE_SUFFIXES)
    return sorted(f for f in files if not any(map(_stray, f.relative_to(folder).parts)))


def _stray(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"
