"""`clrepro publish` and `clrepro verify`, with the demo's digits standing in as the real data."""

import shutil

import pytest
from helpers import tiny

import clrepro
from clrepro import UserError, stages
from clrepro.files import read_json, write_json
from clrepro.publishing.publish import publish
from clrepro.publishing.verify import compare, verify
from clrepro.report.results import Results
from clrepro.runs.store import Store
from clrepro.settings.params import Execution

PARAMS = "experiments: {x: {benchmarks: [mnist-perm], methods: [oewc], seeds: 3%s}}"


@pytest.fixture(autouse=True)
def results(tmp_path, monkeypatch, store_root):
    (tmp_path / "params.yaml").write_text(PARAMS % "")
    monkeypatch.chdir(tmp_path)
    Store().dataset("mnist", "demo")
    shutil.copytree(store_root / "datasets/demo/mnist", store_root / "datasets/paper/mnist")
    return tmp_path / "results"


def run(seed=0, **settings):
    return clrepro.run("mnist-perm", "oewc", profile="paper", seeds=seed, **settings)[0]


def seeds_in(results):
    return [record["seed"] for record in Results.load(results, "x").cells[0].records]


def test_runs_from_here_and_elsewhere_add_up_and_stay_until_replaced(results, tmp_path):
    first = run()
    assert publish([], replace=False).startswith("Added 1 runs")
    write_json(tmp_path / "other" / "a.json", run(2))
    write_json(tmp_path / "other" / "b.json", first | {"seconds": {"train": 1, "evaluate": 1}})
    publish([tmp_path / "other"], replace=False)
    assert seeds_in(results) == [0, 2]
    assert Results.load(results, "x").cells[0].records[0] == first
    publish([tmp_path / "other"], replace=True)
    assert Results.load(results, "x").cells[0].records[0]["seconds"]["train"] == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: clrepro.run("mnist-perm", "oewc", **tiny("oewc").settings)[0], "is a demo run"),
        (lambda: run(tasks=2), "is off protocol"),
        (lambda: run(7), "is off protocol"),
        (lambda: run() | {"provenance": {"data": "other"}}, "used other data"),
        (lambda: {"format": 1}, "is not a run record"),
    ],
)
def test_a_record_that_fills_no_cell_is_refused(make, message, results, tmp_path):
    write_json(tmp_path / "good.json", run(1))
    write_json(tmp_path / "bad.json", make())
    with pytest.raises(UserError, match=f"bad.json {message}"):
        publish([tmp_path / "good.json", tmp_path / "bad.json"], replace=False)
    assert not results.exists()


def test_a_reduced_experiment_is_refused(tmp_path):
    (tmp_path / "params.yaml").write_text(PARAMS % ", settings: {tasks: 2}")
    with pytest.raises(UserError, match="off the paper's protocol"):
        publish([], replace=True)


def test_new_tuning_displaces_runs_only_when_told(results, tmp_path):
    run()
    publish([], replace=False)
    tuning = {"search": "s", "benchmark": "mnist-perm", "method": "oewc", "tasks": None}
    tuning |= {"profile": "paper", "choice": {"alpha": 3}}
    write_json(tmp_path / "build/paper/tuning/mnist.json", {"format": 1, "searches": [tuning]})
    with pytest.raises(UserError, match="add --replace"):
        publish([], replace=False)
    assert seeds_in(results) == [0]
    publish([], replace=True)
    assert seeds_in(results) == []
    assert run()["settings"]["alpha"] == 3


def test_reuse_takes_published_runs_and_trains_the_rest(results, tmp_path, store_root):
    published = run()
    publish([], replace=False)
    shutil.rmtree(store_root / "runs")
    (tmp_path / "params.yaml").write_text(f"profile: paper\nreuse: true\nseeds: 2\n{PARAMS % ''}")
    build = tmp_path / "build" / "paper"
    stages.plan_stage(build), stages.data_stage(build, "mnist"), stages.tune_stage(build, "mnist")
    stages.train_stage(build, "x")
    first, second = Results.load(build, "x").cells[0].records
    assert (first, second["seed"]) == (published, 1)
    assert len(list(store_root.glob("runs/*"))) == 1


def test_verify_trains_again_and_notices_a_changed_record(results):
    record = run()
    publish([], replace=False)
    report, agreed = verify([], Execution(jobs=1))
    assert agreed
    assert "identical" in report
    (file,) = results.glob("runs/*.json")
    for shift, outcome in ((0.01, "agrees"), (0.03, "DIFFERS")):
        edited = read_json(file)
        edited["accuracy"][-1] = [value + shift for value in edited["accuracy"][-1]]
        assert compare(edited, record) == (
            pytest.approx(-100 * shift),
            pytest.approx(100 * shift),
            outcome,
        )
