"""Either CIFAR dataset, from its unpacked folder or its archive."""

import tarfile
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import numpy as np
from torchvision.datasets import CIFAR10, CIFAR100

from clrepro.data.arrays import Arrays
from clrepro.data.sources.download import download
from clrepro.data.sources.faults import BadFile, advising, decoding, refuse_web_page, verify


def load(root: Path, dataset: str) -> Arrays:
    """torchvision's class knows the URL, file names and checksums."""
    reader = CIFAR10 if dataset == "cifar10" else CIFAR100
    folder, archive = root / reader.base_folder, root / reader.filename
    remedy = f"Put {reader.url} in {root}, after moving any damaged copy away"
    with advising(dataset, remedy):
        missing = [name for name in _checksums(reader) if not (folder / name).exists()]
        if not missing:
            return _read(root, reader)
        if not archive.exists():
            if folder.exists():
                raise BadFile(folder, f"lacks {', '.join(missing)}")
            download([reader.url], archive, partial(verify, expected=reader.tgz_md5))
        return _read_archive(archive, reader)


def _checksums(reader: type[CIFAR10]) -> dict[str, str]:
    return dict(reader.train_list + reader.test_list) | {
        reader.meta["filename"]: reader.meta["md5"]
    }


def _read_archive(archive: Path, reader: type[CIFAR10]) -> Arrays:
    refuse_web_page(archive)
    # Unpacked elsewhere, as the data folder may be read-only.
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, reader.base_folder)
        folder.mkdir()
        for name, content in _members(archive, _checksums(reader)):
            (folder / name).write_bytes(content)
        if missing := [name for name in _checksums(reader) if not (folder / name).exists()]:
            raise BadFile(archive, f"lacks {', '.join(missing)}")
        return _read(Path(scratch), reader, archive)


def _members(archive: Path, names: Collection[str]) -> Iterator[tuple[str, bytes]]:
    with decoding(archive, "a tar archive"), tarfile.open(archive) as tar:
        for member in tar:
            name = PurePosixPath(member.name).name
            if name in names and (file := tar.extractfile(member)):
                yield name, file.read()


def _read(root: Path, reader: type[CIFAR10], origin: Path | None = None) -> Arrays:
    # torchvision checks these too before it unpickles, but does not say which file is bad.
    for name, md5 in _checksums(reader).items():
        verify(root / reader.base_folder / name, md5, origin=origin)
    train, test = reader(root, train=True), reader(root, train=False)
    return Arrays(
        train.data.transpose(0, 3, 1, 2),
        np.array(train.targets, dtype=np.int64),
        test.data.transpose(0, 3, 1, 2),
        np.array(test.targets, dtype=np.int64),
    )
