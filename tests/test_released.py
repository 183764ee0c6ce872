"""What was stored or written with the first release, commit 3a95970, works in this one.

released/ holds its params.yaml, a search, a plugin, and a store of tiny runs that it trained.
"""

import shutil

import pytest
import torch
from helpers import REPOSITORY

import clrepro
from clrepro.data.prepare import prepare
from clrepro.files import read_json, write_json
from clrepro.records import read_record
from clrepro.runs.experiments import Plan
from clrepro.runs.spec import Choices, resolve

RELEASED = REPOSITORY / "tests" / "released"
RUNS = sorted(RELEASED.glob("store/runs/*"))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, store_root):
    shutil.copytree(RELEASED / "store/runs", store_root / "runs")
    shutil.copytree(RELEASED / "plugins", tmp_path / "plugins")
    shutil.copy(RELEASED / "params.yaml", tmp_path)
    (tmp_path / "results" / "tuning").mkdir(parents=True)
    shutil.copy(RELEASED / "search.json", tmp_path / "results" / "tuning")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("folder", RUNS, ids=lambda folder: folder.name.split("_")[1])
def test_a_run_opens_and_trains_to_the_same_weights_again(folder):
    old = read_record(folder / "record.json")
    # The ResNet protocol has been revised, so the run names the values that were the only ones.
    first = {"class_order": None, "statistics": "running", "init": "default"}
    first |= {"initial_gate": 1, "module_lr": None} if old["method"] == "ccll" else {}
    (new,) = clrepro.run(old["benchmark"], old["method"], **old["settings"] | first)
    assert old.keys() <= new.keys()
    assert (new["diverged"], new["provenance"]["stream"]) == (
        old["diverged"],
        old["provenance"]["stream"],
    )
    if old["status"] == "diverged":
        return
    assert (new["cost"], new["traces"].keys()) == (old["cost"], old["traces"].keys())
    saved = torch.load(folder / "checkpoint.pt", weights_only=True)["state"]["model"]
    torch.testing.assert_close(clrepro.load_checkpoint(old).model.state(), saved, rtol=0, atol=0)
    if old["method"] != "ccll":  # BatchNorm on one channel magnifies rounding without bound
        retrained = clrepro.load_checkpoint(new).model.state()
        torch.testing.assert_close(retrained, saved, rtol=1e-3, atol=1e-4)


def test_a_checkpoints_own_state_opens_whole():
    def opened(method):
        return clrepro.load_checkpoint(next(RELEASED.glob(f"store/runs/*_{method}_0_*/*.pt")))

    assert [len(task) for task in opened("gem").memory.past_tasks()] == [2]
    assert torch.equal(opened("hm").meta.phi, opened("hm-meta").meta.phi)
    assert [snapshot.keys() for snapshot in opened("pull").kept] == [{"theta"}] * 2
    assert opened("nccl").model.phi_psi.ne(1).any()


def test_its_params_and_search_still_plan_the_same_runs():
    plan = Plan.read("paper").checked()
    searches = read_json(RELEASED / "search.json")["searches"]
    chosen = next(
        t["choice"] for t in searches if (t["benchmark"], t["method"]) == ("mnist-perm", "oewc")
    )
    oewc = next(cell for cell in plan.cells("hm_fig4_mnist") if cell.label == "oewc")
    assert (oewc.spec.settings["alpha"], oewc.seeds, oewc.departures) == (chosen["alpha"], 10, {})
    assert len(plan.runs("hm_fig4_mnist")) == 3 * 9 * 10


def test_a_plugins_own_momentum_is_not_applied_twice(tmp_path):
    text = (RELEASED / "plugins/methods/pull.py").read_text()
    own = "strength: float = 0.5\n        momentum: float = 0.9\n        init: float = 2"
    (tmp_path / "plugins/methods/own.py").write_text(text.replace("strength: float = 0.5", own))
    pull, own = (clrepro.run("pmnist", name, tasks=2, samples=40)[0] for name in ("pull", "own"))
    assert (own["accuracy"], own["settings"]["momentum"]) == (pull["accuracy"], 0.9)
    assert resolve("split-cifar", "own", "paper", {}, Choices()).settings["init"] == 2


def test_a_dataset_that_it_converted_needs_no_raw_files(tmp_path):
    info = prepare("mnist", "demo", tmp_path / "m")
    write_json(tmp_path / "m/info.json", {k: v for k, v in info.items() if k != "converter"})
    assert prepare("mnist", "paper", tmp_path / "m")["digest"] == info["digest"]
