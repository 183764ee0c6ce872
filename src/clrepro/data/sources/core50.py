"""CORe50 with each object as a class, from the 128 px zip or its unpacked folder."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from zipfile import Path as ZipPath
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from clrepro.data.arrays import Arrays
from clrepro.data.sources.download import download
from clrepro.data.sources.faults import BadFile, advising, decoding, refuse_web_page, verify
from clrepro.data.sources.images import read_images

URL = "http://bias.csr.unibo.it/maltoni/download/core50/core50_128x128.zip"
MD5 = "745f3373fed08d69343f1058ee559e13"
FOLDER = "core50_128x128"
TRAIN_RECORDINGS, TEST_RECORDINGS = (1, 2, 4, 5, 6, 8, 9, 11), (3, 7, 10)
OBJECTS = 50
IMAGES = 164_866
SIZE = 84
FRAME = re.compile(r"(?:^|/)s(\d+)/o(\d+)/C_\d+_\d+_(\d+)\.png$", re.IGNORECASE)

File = Path | ZipPath
Clips = dict[tuple[int, int], dict[int, File]]  # (recording, object) -> frame number -> file


def load(root: Path) -> Arrays:
    remedy = f"Put {URL} in {root}, zipped or unpacked, after moving any damaged copy away"
    with advising("core50", remedy):
        source = _locate(root)
        with _listing(source) as files:
            clips = _clips(files)
            _require_complete(source, clips)
            return Arrays(
                *_read(clips, TRAIN_RECORDINGS, "CORe50 (train)"),
                *_read(clips, TEST_RECORDINGS, "CORe50 (test)"),
            )


def _locate(root: Path) -> Path:
    archive, folder = root / f"{FOLDER}.zip", root / FOLDER
    if not archive.exists():
        if folder.is_dir():
            return folder
        download([URL], archive, partial(verify, expected=MD5))
    return archive


@contextmanager
def _listing(source: Path) -> Iterator[Iterable[tuple[str, File]]]:
    """Yield each file with its name, written with forward slashes."""
    if source.is_dir():
        yield ((path.as_posix(), path) for path in source.glob("s*/o*/*"))
        return
    refuse_web_page(source)
    with decoding(source, "a zip archive"):
        archive = ZipFile(source)
    with archive:
        top = ZipPath(archive)
        yield ((name, top / name) for name in archive.namelist())


def _clips(files: Iterable[tuple[str, File]]) -> Clips:
    recordings = sorted(TRAIN_RECORDINGS + TEST_RECORDINGS)
    clips: Clips = {clip: {} for clip in product(recordings, range(1, OBJECTS + 1))}
    for name, file in files:
        if match := FRAME.search(name):
            recording, object_, frame = map(int, match.groups())
            if (recording, object_) in clips:
                clips[recording, object_][frame] = file
    return clips


def _require_complete(source: Path, clips: Clips) -> None:
    (recording, object_), shortest = min(clips.items(), key=lambda clip: len(clip[1]))
    folder = f"s{recording}/o{object_}"
    if not shortest:
        raise BadFile(source, f"has no images in {folder}")
    if (count := sum(map(len, clips.values()))) < IMAGES:
        hint = f"{folder} has the fewest, {len(shortest)}"
        raise BadFile(source, f"holds {count:,} images, not {IMAGES:,} ({hint})")


def _read(
    clips: Clips, recordings: tuple[int, ...], title: str
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    files, labels = [], []
    for (recording, object_), frames in clips.items():
        if recording in recordings:
            files += [frames[number] for number in sorted(frames)]
            labels += [object_ - 1] * len(frames)
    return read_images(files, SIZE, title), np.array(labels, dtype=np.int64)
