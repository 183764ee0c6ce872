"""A user's own method, network and dataset."""

import os

import numpy as np
import pytest
import torch
from helpers import TINY, built, copy_project, documented, edit_params, random_batch, teach
from PIL import Image

import clrepro
from clrepro import UserError
from clrepro.data.arrays import Arrays
from clrepro.runs.plan import Plan
from clrepro.runs.spec import applicable
from clrepro.runs.store import Store
from clrepro.settings.yaml_text import parse_yaml

CLASSES = ["50% of $x_1$ & #2", "Zebra", "crème brûlée", "{b}"]
NETWORK = """
from torch import nn

class Net(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(1, 3, 7, 7), nn.BatchNorm2d(3)
        self.drop, self.head = nn.Dropout(), nn.Linear(48, outputs)

    def forward(self, x):
        return self.head(self.drop(self.norm(self.conv(x)).relu().view(len(x), -1)))

def network(shape, outputs):
    return Net(outputs)
"""


@pytest.fixture(autouse=True)
def plugins(tmp_path, monkeypatch):
    monkeypatch.chdir(copy_project(tmp_path, "plugins/methods", "params.yaml", "results"))
    for kind in ("models", "datasets"):
        (tmp_path / "plugins" / kind).mkdir()
    return tmp_path / "plugins"


def run(benchmark, method, **changes):
    return clrepro.run(benchmark, method, **applicable(method, TINY) | changes)[0]


def test_synaptic_intelligence_by_hand():
    si = built("si", lr=0.1, strength=0.5, damping=0.01)
    start, batch = si.model.theta.clone(), random_batch(si, 10)
    g = si.model.gradient(batch)
    si.update(batch), si.end_task(None)
    importance = 0.1 * g**2 / ((0.1 * g) ** 2 + 0.01)
    torch.testing.assert_close(si.importance, importance)
    si.model.theta.copy_(start)  # 0.1·g away from the anchor
    si.update(batch)
    torch.testing.assert_close(si.model.theta, start - 0.1 * (g + importance * 0.1 * g))
    unpenalised = teach(built("si", strength=0), range(3)).model.theta
    assert torch.equal(unpenalised, teach(built("single"), range(3)).model.theta)


def test_the_manuals_new_row_trains_no_published_baseline(tmp_path):
    def follow_the_manual(params):
        (example,) = (parse_yaml(text, "") for text in documented("yaml", "extending"))
        params["experiments"]["hm_fig4_mnist"] |= example.pop("experiments")["hm_fig4_mnist"]
        params["tuning"] |= example.pop("tuning")
        params.update(example, seeds=1)

    edit_params(tmp_path, follow_the_manual)
    plan = Plan.read()
    assert {spec.method for spec in plan.runs_to_train()["hm_fig4_mnist"]} == {"si"}
    ours, theirs = (plan.params.tuning[name] for name in ("si", "hm_mnist"))
    assert ours.model_dump(exclude="axes") == theirs.model_dump(exclude="axes")


def test_an_edited_plugin_is_used_at_once_and_only_then(plugins):
    first, file = run("mnist-perm", "si", samples=400), plugins / "methods" / "si.py"
    assert run("mnist-perm", "si", samples=400) == first
    assert (
        first["provenance"]["stream"]
        == run("mnist-perm", "hm", samples=400)["provenance"]["stream"]
    )
    file.write_text(file.read_text("utf-8").replace("g + 2 *", "g + 9 *"), "utf-8")
    assert run("mnist-perm", "si", samples=400)["accuracy"] != first["accuracy"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("mine", "x = 1\nimport nothing_like_it", r"mine.py, line 2: ModuleNotFoundError"),
        ("mine", "def f(:", "SyntaxError"),
        ("mine", "x = 1", "has 0 subclasses"),
        ("hm", "x = 1", "the name of a built-in method"),
    ],
)
def test_a_faulty_method_file_is_named(name, text, message, plugins):
    (plugins / "methods" / f"{name}.py").write_text(text)
    with pytest.raises(UserError, match=message):
        clrepro.run("mnist-perm", name)


@pytest.mark.parametrize("method", ["hm", "nccl"])
def test_a_network_with_dropout_batch_norm_and_view_learns_repeatably(method, plugins, new_store):
    (plugins / "models" / "My_Net.py").write_text(NETWORK)
    settings = {"model": "my-net", "tasks": 2, "samples": 1000, "test_samples": 200, "lr": 0.1}
    record = run("mnist-rota", method, **settings)
    assert record["accuracy"][0][0] > 0.3
    assert record["cost"]["trainable"] == 150 + 6 + 490 + (6 if method == "nccl" else 0)
    new_store()
    assert run("mnist-rota", method, **settings)["accuracy"] == record["accuracy"]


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
