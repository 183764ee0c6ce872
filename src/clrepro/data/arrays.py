"""A converted dataset on disk: four .npy files, which workers share through a memory map."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Arrays(NamedTuple):
    """Images are N×C×H×W; labels count from 0."""

    train_images: NDArray[np.uint8]
    train_labels: NDArray[np.int64]
    test_images: NDArray[np.uint8]
    test_labels: NDArray[np.int64]

    def save(self, folder: Path) -> None:
        for name, array in self._asdict().items():
            np.save(folder / f"{name}.npy", np.ascontiguousarray(array))

    @classmethod
    def open(cls, folder: Path) -> Arrays:
        # Copy-on-write, because torch refuses read-only arrays. Nothing writes to them.
        return cls(*(np.load(folder / f"{name}.npy", mmap_mode="c") for name in cls._fields))

    def digest(self) -> str:
        digest = hashlib.sha256()
        for array in self:
            digest.update(f"{array.shape}{array.dtype}".encode())
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]
