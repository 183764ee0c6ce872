import pickle
import shutil
from hashlib import md5

import numpy as np
import pytest
from PIL import Image

from clrepro.data.sources import miniimagenet
from clrepro.data.sources.miniimagenet import load

IDS = ["n01532829", "n01855672", "n02074367", "n02108915"]
SPLITS = {"train": [3, 1], "validation": [0], "test": [2]}  # interleaved, as the real ones are
IMAGES = np.random.default_rng(0).integers(256, size=(4, 3, 84, 84, 3), dtype=np.uint8)
TRAIN = "mini-imagenet-cache-train.pkl"


@pytest.fixture(autouse=True)
def small_miniimagenet(monkeypatch, server):
    monkeypatch.setattr(miniimagenet, "URL", server.url)
    monkeypatch.setattr(miniimagenet, "CLASSES", {name: len(c) for name, c in SPLITS.items()})
    monkeypatch.setattr(miniimagenet, "TRAIN_PER_CLASS", 2)
    monkeypatch.setattr(miniimagenet, "TEST_PER_CLASS", 1)


def record(labels, per_class=3):
    return {
        "image_data": np.concatenate(IMAGES[labels]),
        "class_dict": {IDS[c]: [3 * i + j for j in range(per_class)] for i, c in enumerate(labels)},
    }


def pickles(protocol=2):
    return {
        f"mini-imagenet-cache-{split}.pkl": pickle.dumps(record(labels), protocol)
        for split, labels in SPLITS.items()
    }


def write_pickles(root, files):
    for name, content in files.items():
        (root / name).write_bytes(content)


def write_folders(folder, subfolder=lambda label, index: "."):
    for label, index in np.ndindex(4, 3):
        target = folder / subfolder(label, index) / IDS[label]
        target.mkdir(parents=True, exist_ok=True)
        Image.fromarray(IMAGES[label, index]).save(target / f"{index}.png")
    return folder


def assert_published(arrays):
    planes = IMAGES.transpose(0, 1, 4, 2, 3)
    labels = np.arange(4, dtype=np.int64)
    expected = np.concatenate(planes[:, :2]), labels.repeat(2), planes[:, 2], labels
    for found, array in zip(arrays, expected, strict=True):
        np.testing.assert_array_equal(found, array, strict=True)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_pickles_are_pooled_in_wordnet_order(root, protocol):
    write_pickles(root, pickles(protocol))
    assert_published(load(root))


def test_pickles_written_by_numpy_1(root):
    write_pickles(root, {n: c.replace(b"numpy._core", b"numpy.core") for n, c in pickles().items()})
    assert_published(load(root))


def test_only_an_unknown_checksum_warns(root, monkeypatch, caplog):
    files = pickles()
    write_pickles(root, files)
    monkeypatch.setitem(miniimagenet.KNOWN_MD5, "train", {md5(files[TRAIN]).hexdigest()})
    load(root)
    assert "validation.pkl has an unknown checksum" in caplog.text
    assert TRAIN not in caplog.text


def test_only_absent_pickles_are_downloaded(root, server, contents):
    server.files = pickles()
    write_pickles(root, {TRAIN: server.files[TRAIN]})
    assert_published(load(root))
    assert server.requested == list(server.files)[1:]
    assert contents() == server.files


def test_dead_link(refusal):
    assert f"{TRAIN} is missing" in refusal(load)


def test_bad_download_is_not_kept(server, refusal, spoil):
    server.files = {name: spoil(content) for name, content in pickles().items()}
    assert f"{TRAIN} is missing" in refusal(load)


def test_damaged_pickle_is_named_and_not_replaced(root, server, refusal, spoil):
    server.files = pickles()
    write_pickles(root, {TRAIN: spoil(server.files[TRAIN])})
    assert refusal(load).startswith(f"{root / TRAIN} ")


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (record([3]), "holds 1 classes, not 2"),
        (record([3, 1], per_class=2), f"holds 2 images of class {IDS[1]}, not 3"),
        (record([3, 0]), f"repeats class {IDS[0]}"),
        (record([3, 1]) | {"image_data": np.zeros((6, 84, 84, 3))}, "holds float64"),
        (record([3, 1]) | {"image_data": np.zeros((6, 32, 32, 3), np.uint8)}, "not 84 px"),
        ({"data": [], "labels": []}, "cannot be read as a miniImageNet pickle"),
    ],
)
def test_pickle_of_other_data_is_refused(root, refusal, content, fault):
    write_pickles(root, pickles() | {TRAIN: pickle.dumps(content)})
    assert fault in refusal(load)


def test_pickle_cannot_run_code(root, refusal, capsys):
    class Talkative:
        def __reduce__(self):
            return print, ("it ran",)

    write_pickles(root, pickles() | {TRAIN: pickle.dumps(record([3, 1]) | {"x": Talkative()})})
    assert "asks for builtins.print" in refusal(load)
    assert "it ran" not in capsys.readouterr().out


@pytest.mark.parametrize(
    "subfolder",
    [
        lambda label, index: ".",
        lambda label, index: ["val", "train", "test", "train"][label],
        lambda label, index: ["train", "train", "test"][index],
    ],
    ids=["flat", "split by class", "split by image"],
)
def test_folder_per_class(root, subfolder):
    write_folders(root / "miniimagenet", subfolder)
    assert_published(load(root))


def test_strays_and_upper_case_extensions_change_nothing(root):
    folder = write_folders(root / "Mini-Imagenet")
    (folder / IDS[0] / "1.png").rename(folder / IDS[0] / "1.PNG")
    (folder / "__MACOSX" / IDS[0]).mkdir(parents=True)
    for place in (folder, folder / IDS[0], folder / "__MACOSX" / IDS[0]):
        for name in (".DS_Store", "._0.png", "Thumbs.db", "notes.txt"):
            (place / name).write_bytes(b"stray")
    assert_published(load(root))


def test_large_grey_jpeg_becomes_84_px_rgb(root):
    folder = write_folders(root / "miniimagenet") / IDS[0]
    (folder / "0.png").unlink()
    Image.new("L", (200, 150), 77).save(folder / "0.JPEG")
    assert (load(root).train_images[0] == 77).all()


def test_missing_class_folder(root, refusal):
    folder = write_folders(root / "miniimagenet")
    shutil.rmtree(folder / IDS[2])
    assert f"{folder} holds 3 classes, not 4" in refusal(load)


def test_missing_image(root, refusal):
    (write_folders(root / "miniimagenet") / IDS[2] / "0.png").unlink()
    assert f"holds 2 images of class {IDS[2]}, not 3" in refusal(load)


def test_unreadable_image_is_named(root, refusal, spoil):
    image = write_folders(root / "miniimagenet") / IDS[2] / "1.png"
    image.write_bytes(spoil(image.read_bytes()))
    assert f"{image} cannot be read as an image" in refusal(load)
