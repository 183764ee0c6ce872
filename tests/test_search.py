import math
import shutil

import numpy as np
import pytest
from helpers import REPOSITORY, TINY

from clrepro import UserError
from clrepro.data.arrays import Arrays
from clrepro.files import read_json, write_json
from clrepro.runs.execute import sweep
from clrepro.runs.params import Execution, Search, read_params
from clrepro.runs.search import climbs, ladder, tune
from clrepro.runs.spec import Choices
from clrepro.runs.store import Store

STEPS = {"steps": [1, 2, 4]}


def search(records_of, axes, least, most, profile="demo", tunings=(), **options):
    budget = {"configurations": least, "most_configurations": most}
    plan = Search(**{"benchmarks": ["mnist-perm"]} | options, axes=axes, **budget)
    group = climbs(plan, profile, Choices({}, list(tunings)))
    return {t["method"]: t for t in tune("test", plan, group, records_of)}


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


def test_a_study_can_score_forgetting_but_no_search_can_tune_for_it():
    def records_of(specs):
        assert {spec.settings["evaluate"] for spec in specs} == {"seen"}
        kept = {spec: 0.9 - spec.settings["epochs"] / 10 - spec.seed / 50 for spec in specs}
        ok = {"status": "ok", "provenance": {"commit": None}}
        return {spec: ok | {"accuracy": [[0.9], [kept[spec], 0.5]]} for spec in specs}

    axes, given = {"single": ["epochs"]}, {"values": {"epochs": [1, 2]}, "score": "forgetting"}
    found = search(records_of, axes, 2, 2, seeds=2, apply=False, **given)["single"]
    assert found["trials"] == [{"epochs": 1, "score": 0.11}, {"epochs": 2, "score": 0.21}]
    with pytest.raises(ValueError, match="apply: false"):
        search(records_of, axes, 2, 2, **given)


def test_diverged_configurations_lose():
    found = search(peaked_at(alpha=30, diverging_from=0.3), {"oewc": ["alpha"]}, 4, 4)["oewc"]
    assert found["choice"] == {"alpha": 0.1}
    assert found["trials"][0] == {"alpha": 1, "score": None}


@pytest.mark.parametrize(
    ("seeds_lost_at_10", "step_back", "alpha"),
    [(0, False, 10), (0, True, 3), (1, False, 3), (1, True, 3)],
)
def test_stepping_back_stops_one_rung_short_of_the_edge(seeds_lost_at_10, step_back, alpha):
    """Accuracy rises with α, and 30 always diverges. So 10 is the edge, seen or not."""

    def records_of(specs):
        records = peaked_at(alpha=1000, diverging_from=30)(specs)
        for spec in specs:
            if spec.settings["alpha"] == 10 and spec.seed < seeds_lost_at_10:
                records[spec]["status"] = "diverged"
        return records

    found = search(records_of, {"oewc": ["alpha"]}, 4, 8, seeds=3, step_back=step_back)["oewc"]
    assert found["choice"] == {"alpha": alpha}


def test_no_search_turns_mer_into_er():
    records_of, axes = peaked_at(lr=0.15, gamma=10, steps=1), {"mer": ["lr", "gamma", "steps"]}
    found = search(records_of, axes, 4, 20, values=STEPS, settings={"steps": 4})["mer"]
    assert found["choice"] == {"lr": 0.15, "gamma": 0.3, "steps": 2}


def test_listed_values_are_a_ladder_with_ends():
    found = search(peaked_at(steps=100), {"er": ["steps"]}, 2, 9, values=STEPS)["er"]
    assert [trial["steps"] for trial in found["trials"]] == [1, 2, 4]
    assert (found["choice"], found["on_edge"]) == ({"steps": 4}, False)
    with pytest.raises(UserError, match="starts from steps 1"):
        search(None, {"er": ["steps"]}, 2, 2, values={"steps": [2, 4]})


def test_a_search_that_only_reports_chooses_nothing():
    found = search(peaked_at(alpha=3), {"oewc": ["alpha"]}, 3, 3, apply=False)["oewc"]
    assert (found["choice"], len(found["trials"])) == ({}, 3)


def test_a_search_can_take_over_the_tuned_values_of_another_benchmark():
    choice = {"lr": 0.001, "steps": 4, "memory": 7}
    tuned = [{"benchmark": "split-cifar", "method": "er", "tasks": None, "choice": choice}]
    given = {"benchmarks": ["split-miniimagenet"], "start_from": "split-cifar"}
    given["settings"] = {"tasks": 3, "memory": 9}
    found = search(peaked_at(lr=1), {"er": ["lr"]}, 3, 3, "paper", tuned, **given)["er"]
    assert [trial["lr"] for trial in found["trials"]] == [0.001, 0.0003, 0.003]
    assert found["choice"] == {"lr": 0.003, "steps": 4}
    assert (found["settings"]["steps"], found["settings"]["memory"]) == (4, 9)
    with pytest.raises(UserError, match="er starts from its tuned values on split-cifar, and has"):
        search(None, {"er": ["lr"]}, 3, 3, "paper", **given)


def test_every_search_of_the_project_can_start():
    params = read_params(REPOSITORY / "params.yaml", "demo")
    for name, plan in params.tuning.items():
        found = climbs(plan, "demo" if plan.start_from else "paper", Choices(params.variants))
        assert len(found) == len(plan.benchmarks) * len(plan.axes), name


def test_scrambling_the_test_labels_changes_no_score_or_choice(tmp_path):
    settings = TINY | {"samples": 300}

    def tuned(store):
        def records_of(specs):
            return sweep(specs, store, Execution(), in_process=True)

        return search(records_of, {"oewc": ["lr"], "hm": ["lr"]}, 3, 3, settings=settings)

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
