import math
import shutil

import numpy as np
import pytest
from helpers import TINY

from clrepro.data.arrays import Arrays
from clrepro.files import read_json, write_json
from clrepro.runs.experiments import Cell
from clrepro.runs.search import climbs, ladder, tune
from clrepro.runs.store import Store
from clrepro.runs.sweep import sweep
from clrepro.runs.tuned import tuned_settings
from clrepro.settings.params import Execution, Search


def search(records_of, axes, least, most, **settings):
    plan = Search(
        benchmarks=["mnist-perm"],
        axes=axes,
        configurations=least,
        most_configurations=most,
        settings=settings,
    )
    return {t["method"]: t for t in tune("test", plan, climbs(plan, "demo", {}), records_of)}


def peaked_at(diverging_from=math.inf, **best):
    """Made-up records whose accuracy falls with the distance from the best settings."""

    def record(s):
        distance = sum(abs(math.log10(s[key] / value)) for key, value in best.items() if key in s)
        status = "diverged" if s.get("alpha", 0) >= diverging_from else "ok"
        return {
            "status": status,
            "accuracy": [[0.9 - distance / 10]],
            "provenance": {"commit": None},
        }

    return lambda specs: {spec: record(spec.settings) for spec in specs}


def test_ladders():
    assert [ladder(1, rung) for rung in range(-2, 4)] == [0.1, 0.3, 1, 3, 10, 30]
    assert [ladder(0.03, rung) for rung in range(-2, 3)] == [0.003, 0.01, 0.03, 0.1, 0.3]
    assert [ladder(5e-4, rung) for rung in range(-1, 3)] == [1.5e-4, 5e-4, 1.5e-3, 5e-3]


def test_a_winning_edge_extends_the_search_for_every_method_alike():
    found = search(peaked_at(alpha=30, meta_lr=0.03), {"oewc": ["alpha"], "hm": ["meta_lr"]}, 3, 20)
    assert (found["oewc"]["choice"], found["hm"]["choice"]) == ({"alpha": 30}, {"meta_lr": 0.03})
    assert len(found["oewc"]["trials"]) == len(found["hm"]["trials"]) == 6
    assert not found["oewc"]["on_edge"]


def test_a_search_that_runs_out_on_an_edge_says_so():
    assert search(peaked_at(alpha=1000), {"oewc": ["alpha"]}, 3, 4)["oewc"]["on_edge"]


def test_diverged_configurations_lose():
    found = search(peaked_at(alpha=30, diverging_from=0.3), {"oewc": ["alpha"]}, 4, 4)["oewc"]
    assert found["choice"] == {"alpha": 0.1}
    assert found["trials"][0] == {"alpha": 1, "score": None}


def test_two_axes_stay_in_range():
    found = search(peaked_at(lr=0.15, gamma=10), {"mer": ["lr", "gamma"]}, 4, 20)["mer"]
    assert found["choice"] == {"lr": 0.15, "gamma": 1}


def test_scrambling_the_test_labels_changes_no_score_or_choice(tmp_path):
    def tuned(store):
        def records_of(specs):
            return sweep(specs, store, Execution(), in_process=True)

        return search(records_of, {"oewc": ["lr"], "hm": ["lr"]}, 3, 3, **TINY | {"samples": 300})

    expected, folder = tuned(Store()), tmp_path / "mnist"
    shutil.copytree(Store().dataset_folder("mnist", "demo"), folder)
    labels = np.load(folder / "test_labels.npy")
    np.save(folder / "test_labels.npy", np.random.default_rng(0).permutation(labels))
    info = read_json(folder / "info.json") | {"digest": Arrays.open(folder).digest()}
    write_json(folder / "info.json", info)
    scrambled = Store(datasets=tmp_path)
    assert (
        scrambled.dataset("mnist", "demo")["digest"] != Store().dataset("mnist", "demo")["digest"]
    )
    assert tuned(scrambled) == expected
    assert len({trial["score"] for trial in expected["oewc"]["trials"]}) == 3


@pytest.mark.parametrize(
    ("label", "tasks", "lr"), [("hm", None, 1), ("hm/x", 10, 2), ("hm/y", 10, 1), ("hm/y", 40, 3)]
)
def test_the_closest_tuning_applies(label, tasks, lr):
    cases = [("hm", 40, 3), ("hm/x", None, 2), ("hm", None, 1)]
    tunings = [
        {"benchmark": "b", "method": m, "tasks": t, "choice": {"lr": v}} for m, t, v in cases
    ]
    assert tuned_settings(tunings, "b", label, {"tasks": tasks}) == {"lr": lr}


def test_a_transferred_meta_model_is_the_one_tuned_where_it_was_trained():
    tunings = [
        {"benchmark": name, "method": "hm", "tasks": None, "choice": {"meta_lr": rate}}
        for name, rate in [("mnist-bperm", 0.1), ("cifar-bperm", 0.2)]
    ]
    at_home, abroad = (
        Cell(benchmark, "hm", {}, changes, 1, {}).spec("paper", tunings)
        for benchmark, changes in [
            ("mnist-bperm", {}),
            ("cifar-bperm", {"meta_benchmark": "mnist-bperm"}),
        ]
    )
    assert abroad.settings["meta_lr"] == 0.1
    assert abroad.prerequisite() == at_home.prerequisite()
