"""From image files to one array."""

from collections.abc import Sequence
from pathlib import Path
from zipfile import Path as ZipPath

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

from clrepro.data.sources.faults import decoding
from clrepro.redraw import redraw_seconds


def read_images(files: Sequence[Path | ZipPath], size: int, title: str) -> NDArray[np.uint8]:
    """N×3×size×size. An image of another size is resized without cropping."""
    images = np.empty((len(files), 3, size, size), dtype=np.uint8)
    with tqdm(
        files, f"Reading {title}", unit=" images", leave=False, mininterval=redraw_seconds()
    ) as progress:
        for row, file in enumerate(progress):
            with decoding(str(file), "an image"), file.open("rb") as stream:
                image = Image.open(stream).convert("RGB")
            resized = image.resize((size, size), Image.Resampling.BILINEAR)
            images[row] = np.asarray(resized).transpose(2, 0, 1)
    return images
