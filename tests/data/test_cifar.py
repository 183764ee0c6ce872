import io
import pickle
import tarfile
from functools import partial
from hashlib import md5
from types import SimpleNamespace

import numpy as np
import pytest
from torchvision.datasets import CIFAR10, CIFAR100

from clrepro.data.sources import cifar as source


def tar(folder, files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"{folder}/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture(
    params=[("cifar10", CIFAR10, "labels"), ("cifar100", CIFAR100, "fine_labels")],
    ids=["10", "100"],
)
def cifar(request, monkeypatch, server, root):
    """The published layout with two images a batch, and torchvision's constants to match."""
    dataset, reader, label_key = request.param
    batches = [name for name, _ in reader.train_list + reader.test_list]
    images = np.random.default_rng(0).integers(256, size=(len(batches), 2, 3072), dtype=np.uint8)
    files = {
        name: pickle.dumps({"data": images[i], label_key: [i, i + 1], "coarse_labels": [0, 0]})
        for i, name in enumerate(batches)
    }
    meta = files[reader.meta["filename"]] = pickle.dumps({reader.meta["key"]: ["apple"]})
    packed = tar(reader.base_folder, files)
    checksums = [[name, md5(files[name]).hexdigest()] for name in batches]
    monkeypatch.setattr(reader, "train_list", checksums[:-1])
    monkeypatch.setattr(reader, "test_list", checksums[-1:])
    monkeypatch.setitem(reader.meta, "md5", md5(meta).hexdigest())
    monkeypatch.setattr(reader, "tgz_md5", md5(packed).hexdigest())
    monkeypatch.setattr(reader, "url", server.url + reader.filename)
    return SimpleNamespace(
        load=partial(source.load, dataset=dataset),
        folder=root / reader.base_folder,
        archive=root / reader.filename,
        files=files,
        packed=packed,
        test_batch=batches[-1],
        images=images.reshape(-1, 3, 32, 32),
        labels=np.array([i + j for i in range(len(batches)) for j in (0, 1)], dtype=np.int64),
    )


def unpack(cifar):
    cifar.folder.mkdir()
    for name, content in cifar.files.items():
        (cifar.folder / name).write_bytes(content)


def assert_loads(cifar, root):
    expected = cifar.images[:-2], cifar.labels[:-2], cifar.images[-2:], cifar.labels[-2:]
    for found, array in zip(cifar.load(root), expected, strict=True):
        np.testing.assert_array_equal(found, array, strict=True)


def test_folder(cifar, root):
    unpack(cifar)
    assert_loads(cifar, root)


def test_repacked_archive_is_read_without_writing(cifar, root):
    strays = {".DS_Store": b"x", f"._{cifar.test_batch}": b"x"}
    cifar.archive.write_bytes(tar(cifar.folder.name, cifar.files | strays))
    assert_loads(cifar, root)
    assert list(root.iterdir()) == [cifar.archive]


def test_downloaded_once(cifar, root, server):
    server.files[cifar.archive.name] = cifar.packed
    assert_loads(cifar, root)
    assert_loads(cifar, root)
    assert server.requested == [cifar.archive.name]


def test_dead_link(cifar, refusal):
    assert f"{cifar.archive} is missing" in refusal(cifar.load)


def test_bad_download_is_not_kept(cifar, server, refusal, spoil):
    server.files[cifar.archive.name] = spoil(cifar.packed)
    assert f"{cifar.archive} is missing" in refusal(cifar.load)


def test_damaged_archive_is_named_and_not_replaced(cifar, server, refusal, spoil):
    server.files[cifar.archive.name] = cifar.packed
    cifar.archive.write_bytes(spoil(cifar.packed))
    assert refusal(cifar.load).startswith(f"{cifar.archive} ")


def test_altered_batch_is_named(cifar, refusal):
    cifar.files[cifar.test_batch] += b"\0"
    cifar.archive.write_bytes(tar(cifar.folder.name, cifar.files))
    assert f"{cifar.archive} is damaged" in refusal(cifar.load)
    unpack(cifar)
    assert f"{cifar.folder / cifar.test_batch} is damaged" in refusal(cifar.load)


def test_missing_batch_is_named_until_a_whole_archive_is_there(cifar, root, refusal):
    del cifar.files[cifar.test_batch]
    unpack(cifar)
    assert f"{cifar.folder} lacks {cifar.test_batch}" in refusal(cifar.load)
    cifar.archive.write_bytes(tar(cifar.folder.name, cifar.files))
    assert f"{cifar.archive} lacks {cifar.test_batch}" in refusal(cifar.load)
    cifar.archive.write_bytes(cifar.packed)
    assert_loads(cifar, root)
