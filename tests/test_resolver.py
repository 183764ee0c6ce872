"""However a run is asked for, it gets the same settings."""

import pytest
from helpers import REPOSITORY, copy_project

from clrepro.api import run_specs
from clrepro.files import write_json
from clrepro.runs.experiments import Plan
from clrepro.runs.spec import Choices, resolve


@pytest.fixture(autouse=True)
def project(monkeypatch):
    monkeypatch.chdir(REPOSITORY)


def asked(benchmark, label, **settings):
    return run_specs(benchmark, label, "paper", 0, settings)[0]


def tuning(method, choice, tasks=None, benchmark="mnist-perm"):
    return {
        "search": "s",
        "benchmark": benchmark,
        "method": method,
        "tasks": tasks,
        "choice": choice,
    }


def test_every_cell_is_the_run_of_its_label_and_of_its_settings_spelt_out():
    plan = Plan.read("paper")
    for name in ("hm_readings", "hm_transfer", "nccl_ablation", "nccl_readings"):
        for cell in plan.cells(name):
            benchmark, (_, method, variant) = cell.spec.benchmark, plan.choices.label(cell.label)
            shouted = {key.upper(): str(value).upper() for key, value in variant.items()}
            assert (
                resolve(benchmark.upper(), cell.label.upper(), "Paper", {}, plan.choices)
                == cell.spec
            )
            assert resolve(benchmark, method, "paper", shouted, plan.choices) == cell.spec


def test_published_choices_reach_the_command():
    assert asked("mnist-perm", "hm/literal").settings["meta_lr"] == 1.5e-6
    assert asked("mnist-perm", "hm", meta_base="literal") == asked("mnist-perm", "hm/literal")
    [forty] = (c.spec for c in Plan.read("paper").cells("hm_fig5_forty_tasks") if c.label == "hm")
    assert asked("mnist-perm", "hm", Tasks="40", meta_tasks=50) == forty
    assert forty.settings["meta_lr"] != asked("mnist-perm", "hm").settings["meta_lr"]


@pytest.mark.parametrize(
    ("label", "settings", "lr"),
    [
        ("hm", {}, 1),
        ("hm/x", {}, 2),
        ("hm", {"depth": 2}, 2),
        ("hm/y", {}, 1),
        ("hm/y", {"tasks": 40}, 3),
        ("hm/x", {"lr": 9}, 9),
        ("hm/same", {}, 4),
    ],
)
def test_the_closest_tuning_applies(label, settings, lr):
    variants = {"hm/x": {"depth": 2}, "hm/y": {"width": 9}, "hm/same": {"depth": 4}}
    cases = [("hm", 3, 40), ("hm/x", 2, None), ("hm", 1, None), ("hm/same", 4, None)]
    choices = Choices(variants, [tuning(name, {"lr": v}, tasks) for name, v, tasks in cases])
    assert resolve("mnist-perm", label, "paper", settings, choices).settings["lr"] == lr


def test_a_transferred_meta_model_is_the_one_tuned_where_it_was_trained():
    abroad = asked("cifar-bperm", "hm", Meta_Benchmark="MNIST-BPERM")
    assert abroad.prerequisite() == asked("mnist-bperm", "hm").prerequisite()
    assert abroad.settings["meta_lr"] != asked("cifar-bperm", "hm").settings["meta_lr"]
    assert asked("split-cifar", "hm", meta_benchmark="cifar-perm").prerequisite()


def test_a_finished_search_applies_before_it_is_published(tmp_path, monkeypatch):
    monkeypatch.chdir(copy_project(tmp_path, "params.yaml", "results/tuning"))
    searches = [tuning("oewc", {"alpha": 7})]
    write_json(tmp_path / "build/paper/tuning/mnist.json", {"format": 1, "searches": searches})
    assert asked("mnist-perm", "oewc").settings["alpha"] == 7


def test_the_command_takes_variants_and_nothing_else_from_params(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert asked("mnist-perm", "hm/literal").settings["meta_lr"] == 1.5e-6  # the bundled ones
    (tmp_path / "params.yaml").write_text(
        "seeds: x\nsettings: {lr: 9}\nvariants: {er/big: {memory: 99}}"
    )
    settings = asked("pmnist", "er/big").settings
    assert (settings["memory"], settings["lr"]) == (99, 0.1)


def test_the_frozen_bases_rate_does_not_change_which_run_a_trained_base_is():
    trained = asked("split-cifar", "ccll/trained")
    assert asked("split-cifar", "ccll/trained", module_lr=7) == trained
    assert asked("split-cifar", "ccll", module_lr=7).settings["module_lr"] == 7
