"""`clrepro publish` and `clrepro verify`, with the demo's digits standing in as the real data."""

import shutil

import pytest
from helpers import tiny
from scipy.stats import ttest_rel

import clrepro
from clrepro import UserError
from clrepro.data.prepare import converter
from clrepro.files import read_json, write_json
from clrepro.metrics import average_accuracy
from clrepro.records import read_record
from clrepro.report.frames import COPIES
from clrepro.runs import stages
from clrepro.runs.params import Execution
from clrepro.runs.publish import publish
from clrepro.runs.store import Store
from clrepro.runs.verify import compare, verify

PARAMS = "experiments: {x: {benchmarks: [mnist-perm], methods: [oewc], seeds: 3%s}}"


@pytest.fixture(autouse=True)
def results(tmp_path, monkeypatch, store_root):
    (tmp_path / "params.yaml").write_text(PARAMS % "")
    monkeypatch.chdir(tmp_path)
    Store().dataset("mnist", "demo")
    shutil.copytree(store_root / "datasets/demo/mnist", store_root / "datasets/paper/mnist")
    info = read_json(file := store_root / "datasets/paper/mnist/info.json")
    write_json(file, info | {"converter": converter("mnist", "paper")})
    return tmp_path / "results"


def run(seed=0, **settings):
    return clrepro.run("mnist-perm", "oewc", profile="paper", seeds=seed, **settings)[0]


def records_in(root):
    (cell,) = read_json(root / "experiments" / "x.json")["cells"]
    return [read_record(root / run) for run in cell["runs"]]


def seeds_in(results):
    return [record["seed"] for record in records_in(results)]


def made_by(record, **provenance):
    return record | {"provenance": record["provenance"] | provenance}


def test_runs_from_here_and_elsewhere_add_up_and_stay_until_replaced(results, tmp_path):
    first = run()
    assert publish([], replace=False).startswith("Added 1 runs")
    write_json(tmp_path / "other" / "a.json", run(2))
    write_json(tmp_path / "other" / "b.json", first | {"seconds": {"train": 1, "evaluate": 1}})
    publish([tmp_path / "other"], replace=False)
    assert seeds_in(results) == [0, 2]
    assert records_in(results)[0] == first
    publish([tmp_path / "other"], replace=True)
    assert records_in(results)[0]["seconds"]["train"] == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: clrepro.run("mnist-perm", "oewc", **tiny("oewc").settings)[0], "is a demo run"),
        (lambda: run(tasks=2), "is off protocol"),
        (lambda: run(7), "is off protocol"),
        (lambda: made_by(run(), data="other"), "used other data"),
        (lambda: {"format": 1}, "is not a run record"),
        (lambda: run() | {"checksum": "0"}, "does not match its checksum"),
        (
            lambda: made_by(run(), commit="a-dirty", code="undone"),
            "was made by an uncommitted edit",
        ),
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
    first, second = records_in(build)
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


def test_of_two_records_of_one_run_the_name_decides_nothing(results, tmp_path):
    record, folder = run(), tmp_path / "other"
    broken = record | {"accuracy": [[0.09] * len(row) for row in record["accuracy"]]}
    write_json(folder / "a.json", made_by(record, commit="1" * 40, code="earlier"))
    write_json(folder / "z.json", made_by(broken, commit="1" * 40 + "-dirty", code="undone"))
    (results / "runs").mkdir(parents=True)
    (results / "runs" / ".killed.json.0.partial").touch()
    publish([folder], replace=True)
    assert records_in(results)[0]["accuracy"] == record["accuracy"]
    assert not list(results.rglob("*.partial"))
    write_json(folder / "z.json", made_by(broken, commit="2" * 40, code="other"))
    with pytest.raises(
        UserError, match=r"a\.json and .*z\.json are records of one run, and disagree"
    ):
        publish([folder], replace=True)


def test_a_whole_store_gives_the_runs_that_fill_cells(results, store_root):
    run(), run(tasks=2)
    assert "Passed over 1 in the store" in publish([store_root / "runs"], replace=False)
    assert seeds_in(results) == [0]


def test_a_reused_run_of_edited_code_says_so(results, tmp_path, monkeypatch):
    write_json(tmp_path / "old.json", made_by(run(), commit="1" * 40, code="earlier"))
    publish([tmp_path / "old.json"], replace=False)
    (tmp_path / "params.yaml").write_text(f"profile: paper\nreuse: true\nseeds: 1\n{PARAMS % ''}")

    def caveat():
        stages.plan_stage(build := tmp_path / "build" / "paper")
        stages.data_stage(build, "mnist"), stages.train_stage(build, "x")
        return clrepro.results("paper").caveat[0]

    assert caveat() == ""
    monkeypatch.setattr("clrepro.runs.identity.code_digest", lambda *_: "edited")
    assert caveat().startswith("OTHER CODE: oewc shows published runs")


def test_a_stage_refuses_settings_that_changed_after_the_plan(tmp_path):
    stages.plan_stage(tmp_path / "build" / "demo")
    (tmp_path / "params.yaml").write_text(PARAMS % ", settings: {tasks: 2}")
    with pytest.raises(UserError, match="changed since the plan stage"):
        stages.train_stage(tmp_path / "build" / "demo", "x")


def test_compare_pairs_a_method_with_the_published_ones(results):
    theirs = clrepro.run("mnist-perm", "oewc", profile="paper", seeds=range(3))
    publish([], replace=False)
    frame = clrepro.compare("mnist-perm", "single")
    ours = clrepro.run("mnist-perm", "single", profile="paper", seeds=range(3))
    a, b = ([100 * average_accuracy(record) for record in side] for side in (ours, theirs))
    assert list(frame.label) == ["single", "oewc"]
    interval = frame.loc[1, ["low", "high"]].tolist()
    assert interval == pytest.approx(ttest_rel(a, b).confidence_interval(0.95))
    with pytest.raises(UserError, match="as in --against"):
        clrepro.compare("mnist-perm", "single", tasks=2)


def test_compare_says_when_the_pixels_are_a_copy(monkeypatch):
    monkeypatch.setitem(COPIES, run()["provenance"]["data"], " (JPEG copy)")
    frame = clrepro.compare("mnist-perm", "oewc", seeds=0, against="single")
    assert all("MNIST-PERM (JPEG copy)" in frame.attrs[form] for form in ("md", "latex"))


def test_compare_trains_the_others_alike_and_corrects_for_their_number():
    settings = {"profile": "demo", "seeds": range(3), "scenario": "class", "samples": 100}
    frame = clrepro.compare("split-mnist", "er-ace", against="er,derpp", **settings)
    a, b = (
        [100 * average_accuracy(record) for record in clrepro.run("split-mnist", name, **settings)]
        for name in ("er-ace", "derpp")
    )
    interval = frame.loc[2, ["low", "high"]].tolist()
    assert interval == pytest.approx(ttest_rel(a, b).confidence_interval(0.975))
    assert all("demo" in frame.attrs[form].lower() for form in ("md", "latex", "csv"))
