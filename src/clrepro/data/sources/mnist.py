"""MNIST, from its four idx files, plain or gzipped."""

import gzip
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from torchvision.datasets.mnist import MNIST, read_image_file, read_label_file

from clrepro.data.arrays import Arrays
from clrepro.data.sources.download import download
from clrepro.data.sources.faults import advising, decoding, refuse_web_page, verify

# Of the decompressed files, because a .gz may have been recompressed. In the order of `Arrays`.
MD5 = {
    "train-images-idx3-ubyte": "6bbc9ace898e44ae57da46a324031adb",
    "train-labels-idx1-ubyte": "a25bea736e30d166cdddb491f175f624",
    "t10k-images-idx3-ubyte": "2646ac647ad5339dbf082846283269ea",
    "t10k-labels-idx1-ubyte": "27ae3e4e09519cfbb04c329615203637",
}
FOLDER = Path("MNIST", "raw")


def load(root: Path) -> Arrays:
    remedy = (
        f"Put MNIST's four .gz files from {MNIST.mirrors[0]} in {root / FOLDER}, "
        "after moving any damaged copy away"
    )
    with advising("mnist", remedy), TemporaryDirectory() as scratch:
        train_images, train_labels, test_images, test_labels = (
            str(_verified(_locate(root, name), name, Path(scratch))) for name in MD5
        )
        return Arrays(
            read_image_file(train_images).numpy()[:, None],
            read_label_file(train_labels).numpy(),
            read_image_file(test_images).numpy()[:, None],
            read_label_file(test_labels).numpy(),
        )


def _locate(root: Path, name: str) -> Path:
    packed = f"{name}.gz"
    for path in (root / FOLDER / name, root / FOLDER / packed, root / name, root / packed):
        if path.exists():
            return path
    urls = [mirror + packed for mirror in MNIST.mirrors]
    download(urls, root / FOLDER / packed, partial(verify, expected=dict(MNIST.resources)[packed]))
    return root / FOLDER / packed


def _verified(source: Path, name: str, scratch: Path) -> Path:
    """The plain idx file. It is unpacked into `scratch`, as the data folder may be read-only."""
    plain = source
    if source.suffix == ".gz":
        refuse_web_page(source)
        with decoding(source, "a gzip file"):
            content = gzip.decompress(source.read_bytes())
        plain = scratch / name
        plain.write_bytes(content)
    verify(plain, MD5[name], origin=source)
    return plain
