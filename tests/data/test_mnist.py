import gzip
import struct
from hashlib import md5

import numpy as np
import pytest

from clrepro.data.sources import mnist

rng = np.random.default_rng(0)
ARRAYS = [
    rng.integers(256, size=(6, 28, 28), dtype=np.uint8),
    np.array([5, 0, 4, 1, 9, 2], dtype=np.uint8),
    rng.integers(256, size=(2, 28, 28), dtype=np.uint8),
    np.array([7, 2], dtype=np.uint8),
]
PLAIN = {
    name: struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape) + array.tobytes()
    for name, array in zip(mnist.MD5, ARRAYS, strict=True)
}
PACKED = {f"{name}.gz": gzip.compress(content) for name, content in PLAIN.items()}
RECOMPRESSED = {f"{name}.gz": gzip.compress(content, 0) for name, content in PLAIN.items()}
FIRST = "train-images-idx3-ubyte"


@pytest.fixture(autouse=True)
def small_mnist(monkeypatch, server):
    monkeypatch.setattr(mnist, "MD5", {name: md5(c).hexdigest() for name, c in PLAIN.items()})
    resources = [(name, md5(content).hexdigest()) for name, content in PACKED.items()]
    monkeypatch.setattr(mnist.MNIST, "resources", resources)
    monkeypatch.setattr(mnist.MNIST, "mirrors", [server.url])


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


def assert_published(arrays):
    for found, array in zip(arrays, ARRAYS, strict=True):
        expected = array[:, None] if array.ndim == 3 else array.astype(np.int64)
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("folder", ["MNIST/raw", "."])
@pytest.mark.parametrize("files", [PLAIN, RECOMPRESSED], ids=["plain", "recompressed"])
def test_local_copy_is_read_without_writing(root, contents, folder, files):
    write(root / folder, files)
    before = contents()
    assert_published(mnist.load(root))
    assert contents() == before


def test_only_absent_files_are_downloaded_and_only_once(root, server):
    write(root, {FIRST: PLAIN[FIRST]})
    server.files = PACKED
    assert_published(mnist.load(root))
    assert_published(mnist.load(root))
    assert server.requested == list(PACKED)[1:]


def test_dead_link(refusal):
    assert f"{FIRST}.gz is missing" in refusal(mnist.load)


def test_bad_download_is_not_kept(server, refusal, spoil):
    server.files = {name: spoil(content) for name, content in PACKED.items()}
    assert f"{FIRST}.gz is missing" in refusal(mnist.load)


@pytest.mark.parametrize("name", [FIRST, f"{FIRST}.gz"])
def test_damaged_file_is_named_and_not_replaced(root, server, refusal, spoil, name):
    server.files = PACKED
    write(root / "MNIST/raw", {name: spoil((PLAIN | PACKED)[name])})
    assert refusal(mnist.load).startswith(f"{root / 'MNIST/raw' / name} ")


def test_sound_gzip_of_other_data_is_refused(root, refusal):
    write(root, PACKED | {f"{FIRST}.gz": PACKED["t10k-images-idx3-ubyte.gz"]})
    assert f"{root / FIRST}.gz is damaged" in refusal(mnist.load)
