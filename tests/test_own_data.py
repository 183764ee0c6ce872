"""A user's own dataset is never misread, or cut, in silence."""

import os

import numpy as np
import pytest
from helpers import TINY, copy_project
from PIL import Image

import clrepro
from clrepro import UserError
from clrepro.data.arrays import Arrays
from clrepro.runs.spec import applicable, resolve
from clrepro.runs.store import Store

CLASSES = ["50% of $x_1$ & #2", "Zebra", "crème brûlée", "{b}"]


@pytest.fixture(autouse=True)
def plugins(tmp_path, monkeypatch):
    monkeypatch.chdir(copy_project(tmp_path, "plugins/methods", "params.yaml", "results"))
    for kind in ("models", "datasets"):
        (tmp_path / "plugins" / kind).mkdir()
    return tmp_path / "plugins"


def run(benchmark, method, **changes):
    return clrepro.run(benchmark, method, **applicable(method, TINY) | changes)[0]


@pytest.fixture
def pets(plugins):
    """Each class is one shade of grey, saved in several modes, sizes and formats."""
    kinds = [
        ("L", (9, 40), "png"),
        ("RGBA", (64, 64), "PNG"),
        ("RGB", (50, 31), "bmp"),
        ("P", (8, 8), "gif"),
    ]
    for label, name in enumerate(CLASSES):
        folder = plugins / "datasets" / "My Pets" / name
        folder.mkdir(parents=True)
        for stray in (".DS_Store", "._0.png", "Thumbs.db"):
            (folder / stray).write_bytes(b"stray")
        for number, (mode, size, suffix) in enumerate(kinds * 3):
            Image.new("L", size, 80 * label).convert(mode).save(folder / f"{number}.{suffix}")
    return folder.parent


def converted(name):
    store = Store()
    return store.dataset(f"own/{name}", "paper"), Arrays.open(
        store.dataset_folder(f"own/{name}", "paper")
    )


def test_a_folder_per_class_becomes_both_benchmarks(pets):
    split = clrepro.run("split-my-pets", "er", profile="paper", width=2)[0]
    assert (split["settings"]["tasks"], split["settings"]["classes_per_task"]) == (2, 2)
    permuted = run("perm-my-pets", "oewc", epochs=20)
    assert permuted["settings"]["lr"] == 0.01 and permuted["accuracy"][0][0] >= 0.5
    info, arrays = converted("my-pets")
    assert (info["class_names"], info["train"], info["test"]) == (CLASSES, 40, 8)
    assert (arrays.train_images == 80 * arrays.train_labels[:, None, None, None]).all()


def test_a_changed_folder_is_read_again(pets):
    before = run("perm-my-pets", "single")["provenance"]["data"]
    Image.new("L", (5, 5), 7).save(pets / "Zebra" / "new.png")
    assert run("perm-my-pets", "single")["provenance"]["data"] != before


def test_an_unreadable_image_or_an_empty_class_is_named(pets):
    (pets / "Zebra" / "broken.JPG").write_text("<html>")
    with pytest.raises(UserError, match=r"broken\.JPG cannot be read as an image"):
        run("perm-my-pets", "single")
    (pets / "Zebra" / "broken.JPG").unlink()
    (pets / "Yak").mkdir()
    with pytest.raises(UserError, match="Yak is a class with no images"):
        run("perm-my-pets", "single")


GREY = np.random.default_rng(0).integers(256, size=(20, 32, 32), dtype=np.uint8)
LABELS = np.arange(20) % 2
TEST = np.arange(20) % 10 >= 8


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": GREY, "y": LABELS},
        {"x": np.where(GREY == 255, 1.02, GREY / 255), "y": LABELS},
        {"X": GREY[..., None] / 255, "Y": np.array(["a", "b"])[LABELS]},
        {"x": GREY[:, None].repeat(3, 1).astype(np.int64), "y": LABELS[:, None] + 1},
        {
            "x_train": GREY[~TEST],
            "y_train": LABELS[~TEST],
            "x_test": GREY[TEST],
            "y_test": LABELS[TEST],
        },
    ],
)
def test_npz_files_as_people_save_them(arrays, plugins):
    np.savez(plugins / "datasets" / "blobs.npz", **arrays)
    found = converted("blobs")[1]
    np.testing.assert_array_equal(found.train_images, GREY[~TEST, None].repeat(3, 1))
    np.testing.assert_array_equal(found.test_labels, LABELS[TEST])


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": GREY}, r"holds \['images'\], not x and y"),
        ({"x": GREY.reshape(20, -1), "y": LABELS}, "has images of shape"),
        ({"x": GREY, "y": np.eye(2)[LABELS]}, "give one each"),
        ({"x": GREY - 0.5, "y": LABELS}, "neither 0 to 1 nor 0 to 255"),
        ({"x": GREY // 16, "y": LABELS}, "from 0 to 15, which fill neither"),
        ({"x": np.where(GREY == 7, 200, GREY / 255), "y": LABELS}, "which fill neither"),
        (
            {"x_train": GREY, "y_train": LABELS, "x_test": GREY / 255, "y_test": LABELS},
            "different scales",
        ),
        ({"x": GREY, "y": LABELS * 0}, "fewer than two classes"),
        ({"x": GREY[:8], "y": LABELS[:8]}, "too few images of '0'"),
        ({"x": np.array([Trap()]), "y": LABELS}, "cannot be read as an .npz of plain arrays"),
    ],
)
def test_a_faulty_npz_is_named(arrays, message, plugins, tmp_path):
    np.savez(plugins / "datasets" / "blobs.npz", **arrays)
    with pytest.raises(UserError, match=f"blobs.npz.*{message}"):
        clrepro.run("perm-blobs", "single")
    assert not (tmp_path / "ran").exists()


def save(folder, count=5, pixels=None):
    folder.mkdir(parents=True)
    for number in range(count):
        Image.fromarray(GREY[number] if pixels is None else pixels).save(folder / f"{number}.tif")


@pytest.mark.parametrize(
    "splits",
    [
        ("train", "val"),
        ("train", "valid"),
        ("Training", "Testing"),
        ("seg_train", "seg_test"),
        ("unzipped/train", "unzipped/test"),
        ("train", "test", "validation"),
    ],
)
def test_folders_of_splits_are_no_classes(splits, plugins, capsys):
    for split, count in zip(splits, (3, 2, 1), strict=False):
        for name in "abcd":
            save(plugins / "datasets" / "zoo" / split / name, count)
    info = converted("zoo")[0]
    assert (info["class_names"], info["train"], info["test"]) == (list("abcd"), 12, 8)
    said = capsys.readouterr().err
    assert "Read zoo: 4 classes (a, b, c, d) of 5 to 5 images; 12 to train and 8 to test" in said
    assert ("Left out: validation/a/0.tif" in said) == (len(splits) == 3)
    converted("zoo")
    assert not capsys.readouterr().err


def test_a_class_may_be_called_train(plugins):
    for name in ("boat", "train"):
        save(plugins / "datasets" / "zoo" / name)
    assert converted("zoo")[0]["class_names"] == ["boat", "train"]


@pytest.mark.parametrize(
    ("folders", "message"),
    [(["train", "test"], "not a folder for each class"), (["val/a", "test/a"], "no train/")],
)
def test_splits_that_cannot_be_meant(folders, message, plugins):
    for name in folders:
        save(plugins / "datasets" / "zoo" / name)
    with pytest.raises(UserError, match=message):
        converted("zoo")


@pytest.mark.parametrize(("top", "kind"), [(4095, np.uint16), (65535, np.uint16), (1, np.float32)])
def test_deep_images_keep_their_full_range(top, kind, plugins):
    save(plugins / "datasets" / "scans" / "a", pixels=(GREY[0] / 255 * top).astype(kind))
    save(plugins / "datasets" / "scans" / "b", pixels=(GREY[0] // 2 / 255 * top).astype(kind))
    images = converted("scans")[1].train_images
    np.testing.assert_array_equal(images[[0, -1], 0], [GREY[0], GREY[0] // 2])


@pytest.mark.parametrize(
    ("classes", "changes", "tasks", "unused"),
    [(7, {}, 3, 1), (200, {}, 20, 100), (10, {"classes_per_task": 5}, 2, 0)],
)
def test_classes_that_no_task_takes_are_named(classes, changes, tasks, unused, plugins, caplog):
    images = GREY[np.arange(5 * classes) % 20]
    np.savez(plugins / "datasets" / "many.npz", x=images, y=np.arange(len(images)) % classes)
    (record,) = clrepro.run("split-many", "single", profile="paper", model="mlp", **changes)
    assert record["settings"]["tasks"] == tasks
    assert (f"leaves out {unused} of {classes}: " in caplog.text) == bool(unused)


def test_an_own_split_keeps_the_first_releases_protocol_and_its_name(plugins):
    np.savez(plugins / "datasets" / "mnist.npz", x=GREY, y=LABELS)
    spec = resolve("split-mnist", "independent", "paper", {})
    assert spec.dataset == "own/mnist"
    expected = {"class_order": None, "statistics": "running", "init": "default", "steps": 2}
    assert (expected | {"start": "fresh"}).items() <= spec.settings.items()
