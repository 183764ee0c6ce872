"""A user's dataset: a folder per class, or an .npz file."""

import hashlib
import re
import sys
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from tqdm import tqdm

from clrepro.data.arrays import Arrays
from clrepro.data.sources.faults import BadFile, decoding
from clrepro.errors import UserError, some
from clrepro.redraw import redraw_seconds

SIDE = 32
TEST_EVERY = 5  # without a split of its own, every fifth image of a class is a test image
IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
SPLITS = {"train": "train(ing)?", "test": "test(ing)?", "val": "val(id(ation)?)?|eval|dev"}
OVERSHOOT = 0.1  # by which resampling may leave floats outside 0 to 1
DARKEST = 32  # data that never reach this level of 255 are on some other scale

Labelled = tuple[NDArray[Any], NDArray[Any]]  # images, and a class name for each


def load(source: Path) -> tuple[Arrays, list[str]]:
    """The arrays, and the class names in the order of their labels. Says what it has read."""
    try:
        parts, notes = _from_folder(source) if source.is_dir() else _from_npz(source)
        arrays, names = _numbered(source, *(parts if len(parts) == 2 else _split(*parts[0])))
    except BadFile as fault:
        raise UserError(f"{fault}. Put that right, or move it out of plugins/datasets.") from None
    counts = np.bincount(np.append(arrays.train_labels, arrays.test_labels))
    print(
        f"Read {source.name}: {len(names)} classes ({some(names)}) of {counts.min()} to "
        f"{counts.max()} images; {len(arrays.train_labels)} to train and {len(arrays.test_labels)} "
        f"to test; levels {arrays.train_images.min()} to {arrays.train_images.max()} of 255.",
        *notes,
        file=sys.stderr,
    )
    return arrays, names


def fingerprint(source: Path) -> str:
    """Changes when a file is added, removed or rewritten."""
    files = _files(source) if source.is_dir() else [source]
    stats = [(str(f.relative_to(source)), f.stat().st_size, f.stat().st_mtime_ns) for f in files]
    return hashlib.sha256(ascii(stats).encode()).hexdigest()[:16]


def _from_folder(source: Path) -> tuple[list[Labelled], list[str]]:
    classes = [{own: _images(own) for own in _folders(root)} for root in _roots(source)]
    for own in (own for part in classes for own, files in part.items() if not files):
        raise BadFile(own, "is a class with no images")
    files = [file for part in classes for own in part.values() for file in own]
    names = [
        np.array([unicodedata.normalize("NFC", own.name) for own in part for _ in part[own]])
        for part in classes
    ]
    pixels, notes = _read(source, files)
    if left_out := sorted({*_files(source)} - {*files}):
        notes.append(f"Left out: {some([f.relative_to(source).as_posix() for f in left_out])}.")
    if any(file.parent != own for part in classes for own in part for file in part[own]):
        notes.append("A class includes the images in its subfolders.")
    return list(zip(np.split(pixels, [len(names[0])]), names, strict=False)), notes


def _roots(source: Path) -> list[Path]:
    """The folder of classes; or one to train on and one to test on."""
    folders, splits = _folders(source), dict[str, Path]()
    for folder in folders:
        for split, word in SPLITS.items():
            named = re.search(f"(?<![a-z])({word})(set|data)?(?![a-z])", folder.name.lower())
            if named and splits.setdefault(split, folder) != folder and _folders(folder):
                raise BadFile(
                    source, f"has both {splits[split].name}/ and {folder.name}/; keep one"
                )
    if any(map(_folders, splits.values())):  # else "train" is a class, beside "boat" and "car"
        if "train" not in splits:
            raise BadFile(source, f"has {min(splits.values()).name}/ but no train/")
        return [splits[split] for split in SPLITS if split in splits][:2]
    if len(folders) == len(splits) > 0:
        raise BadFile(folders[0], "holds images, not a folder for each class")
    return _roots(folders[0]) if len(folders) == 1 and _folders(folders[0]) else [source]


def _read(source: Path, files: list[Path]) -> tuple[NDArray[np.uint8], list[str]]:
    """Grey images of more than 8 bits share one scale, that of the fewest bits that hold them."""
    pixels, deep = np.empty((len(files), 3, SIDE, SIDE), np.uint8), {}
    low = high = np.float32(0)
    bar = tqdm(files, f"Reading {source.name}", leave=False, delay=1, mininterval=redraw_seconds())
    for row, file in enumerate(bar):
        with decoding(file, "an image"), Image.open(file) as opened:
            image = ImageOps.exif_transpose(opened)
            if image.mode[0] in "IF":  # Pillow would clip these to 255, not scale them
                values = np.asarray(image, np.float32)
                low, high = np.minimum(low, values.min()), np.maximum(high, values.max())
                deep[row] = np.asarray(ImageOps.fit(Image.fromarray(values), (SIDE, SIDE)))
            else:
                pixels[row] = _square(image)
    if not deep:
        return pixels, []
    if not (low >= -OVERSHOOT and np.isfinite(high)):
        raise BadFile(source, f"has pixels from {low:g} to {high:g}; rescale them to start at 0")
    top = 1 if high <= 1 + OVERSHOOT else 2 ** int(high).bit_length() - 1
    pixels[list(deep)] = (np.stack(list(deep.values()))[:, None] * 255 / top).clip(0, 255).round()
    return pixels, [f"{len(deep)} images of over 8 bits were scaled from 0 to {top}."]


def _square(image: Image.Image) -> NDArray[np.uint8]:
    """The central square in RGB, with transparency over black."""
    opaque = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(ImageOps.fit(opaque.convert("RGB"), (SIDE, SIDE))).transpose(2, 0, 1)


def _from_npz(source: Path) -> tuple[list[Labelled], list[str]]:
    with decoding(source, "an .npz of plain arrays"), np.load(source, allow_pickle=False) as file:
        arrays = {key.lower(): file[key] for key in file.files}
    for keys in ([("x_train", "y_train"), ("x_test", "y_test")], [("x", "y")]):
        if (used := {key for pair in keys for key in pair}) <= arrays.keys():
            parts = [_checked(source, arrays[x], arrays[y]) for x, y in keys]
            if len(scales := {_scale(source, x) for x, _ in parts}) > 1:
                raise BadFile(source, "has x_train and x_test on different scales")
            scale = scales.pop()
            levels = [((x * scale).clip(0, 255).round().astype(np.uint8), y) for x, y in parts]
            squares = [(np.stack([_square(Image.fromarray(i)) for i in x]), y) for x, y in levels]
            notes = [f"Left out: {some(sorted(arrays.keys() - used))}."] * (len(arrays) > len(used))
            return squares, notes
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
    if x.dtype.kind not in "biuf":
        raise BadFile(source, f"has pixels of type {x.dtype}, not numbers")
    return x, y.ravel()


def _scale(source: Path, x: NDArray[Any]) -> float:
    """The factor that takes the pixels to 0 to 255."""
    low, high = float(x.min()), float(x.max())
    if low >= -OVERSHOOT and DARKEST / 255 <= high <= 1 + OVERSHOOT:
        return 255.0
    faint = np.count_nonzero((x > 0) & (x < 1))  # such as 0 to 1, with a stray large value
    if low >= 0 and DARKEST <= high <= 255 and faint <= np.count_nonzero(x >= 1):
        return 1.0
    raise BadFile(
        source, f"has pixels from {low:g} to {high:g}, which fill neither 0 to 1 nor 0 to 255"
    )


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


def _folders(folder: Path) -> list[Path]:
    return sorted(f for f in folder.iterdir() if f.is_dir() and not _stray(f.name))


def _files(folder: Path) -> list[Path]:
    inside = (file for own in _folders(folder) for file in _files(own))
    return sorted([*inside, *(f for f in folder.iterdir() if f.is_file() and not _stray(f.name))])


def _images(folder: Path) -> list[Path]:
    return [file for file in _files(folder) if file.suffix.lower() in IMAGE_SUFFIXES]


def _stray(name: str) -> bool:
    return name.startswith(".") or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")
