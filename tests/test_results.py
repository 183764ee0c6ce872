"""The committed figures, notebooks, tables and pages are what the committed records give."""

import re

import nbformat
import pandas as pd
import pytest
from helpers import REPOSITORY, clrepro, copy_project

from clrepro import results
from clrepro.records import read_tunings
from clrepro.report.claims import SHORTFALL, read_claims, shortfalls
from clrepro.report.documents import documents
from clrepro.report.notebooks import execute
from clrepro.report.stats import FEWEST_RUNS
from clrepro.runs.experiments import Plan, published_runs
from clrepro.runs.spec import method_class


@pytest.fixture(autouse=True)
def project(monkeypatch):
    monkeypatch.chdir(REPOSITORY)


def test_summaries_report_and_readme_follow_from_the_records():
    for path, text in documents(REPOSITORY).items():
        assert path.read_text() == text, f"{path.name} is stale: run `make figures`"


def test_published_records_are_on_protocol_and_name_a_clean_commit():
    published, protocol = published_runs(), set(Plan.read("paper").runs())
    assert {f"runs/{file.name}" for file, _ in published.values()} == set(results().record)
    assert published
    for spec, (_, record) in published.items():
        assert spec in protocol
        assert re.fullmatch("[0-9a-f]{40}", record["provenance"]["commit"])
        assert not method_class(spec.method).reduces_to(spec.typed_settings())


@pytest.mark.parametrize("setting", ["init", "statistics"])
def test_the_resnet_protocol_takes_the_value_that_its_study_favours(setting):
    studies = read_tunings([REPOSITORY / f"results/tuning/cifar_{setting}.json"])
    plan = Plan.read("paper")
    assert {s["method"] for s in studies} == set(plan.params.tuning[f"cifar_{setting}"].axes)
    trials = pd.DataFrame(t | {"method": s["method"]} for s in studies for t in s["trials"])
    winner = trials.pivot_table("score", "method", setting, aggfunc="max").mean().idxmax()
    assert {cell.spec.settings[setting] for cell in plan.cells("nccl_table3_ccll")} == {winner}


def test_the_long_regime_has_the_fewest_epochs_at_which_plain_sgd_forgets_five_points():
    (study,) = read_tunings([REPOSITORY / "results/tuning/cifar_perm_forgetting.json"])
    epochs = min(trial["epochs"] for trial in study["trials"] if trial["score"] >= 0.05)
    cells = Plan.read("paper").cells("hm_fig6_cifar")
    single = {cell.spec.benchmark: cell.spec.settings for cell in cells if cell.label == "single"}
    changes = {"pixels": study["settings"]["pixels"], "epochs": epochs}
    assert single["cifar-perm-long"] == single["cifar-perm"] | changes


@pytest.mark.parametrize("table", ["nccl_table2_benchmarks", "nccl_table3_ccll"])
def test_every_split_cifar_row_has_the_runs_for_a_verdict(table):
    cells = results(form="cells", experiment=table).query("benchmark == 'split-cifar'")
    assert (cells.runs - cells.diverged).min() >= FEWEST_RUNS


def test_the_manual_says_what_was_tried_for_each_baseline_that_misses_the_paper():
    rows = shortfalls(results()).query("benchmark == 'split-cifar' and label != 'nccl'")
    manual = (REPOSITORY / "docs/nccl.md").read_text()
    named = re.findall(r"\*\*(.+) still misses the paper\*\*", manual)
    assert set(named) == set(rows.title[rows.gap < -SHORTFALL])


def best_trial(search):
    best = max(search["trials"], key=lambda trial: trial["score"] or 0)
    return {key: value for key, value in best.items() if key != "score"}


@pytest.mark.parametrize(
    ("label", "name"),
    [
        ("nccl/best", "cifar_nccl_readings"),
        ("er-distill/averaged", "cifar_averaging"),
        ("er-distill/aided", "cifar_aids"),
        ("ctn/aided", "cifar_aids_ctn"),
        ("nccl/aided", "cifar_aids_nccl"),
    ],
)
def test_a_searched_variant_has_runs_only_as_the_winner_of_its_search(label, name):
    plan = Plan.read("paper")
    (cell,) = (cell for cell in plan.cells("nccl_replay_ladder") if cell.label == label)
    assert name in plan.params.tuning
    if not (file := REPOSITORY / f"results/tuning/{name}.json").exists():
        assert cell.spec not in published_runs()
        return
    (search,) = read_tunings([file])
    whole_test_stream = {"stream": "test", "tasks": 20, "evaluate": cell.spec.settings["evaluate"]}
    winner = search["settings"] | best_trial(search) | whole_test_stream
    # Settings added since the search take their defaults, as in a record.
    assert cell.spec.settings == method_class(cell.spec.method).Settings(**winner).model_dump()


def test_published_searches_have_the_seeds_that_the_settings_ask_for():
    planned = Plan.read("paper").params.tuning
    for search in read_tunings(sorted(REPOSITORY.glob("results/tuning/*.json"))):
        assert search["seeds"] == planned[search["search"]].seeds, search["search"]


@pytest.mark.parametrize("method", ["hm", "oewc"])
def test_an_edge_variant_is_the_best_score_that_its_search_steps_back_from(method):
    searches = read_tunings([REPOSITORY / "results/tuning/hm_forty_tasks.json"])
    (search,) = (search for search in searches if search["method"] == method)
    best = best_trial(search)
    cells = {cell.label: cell.spec for cell in Plan.read("paper").cells("hm_fig5_forty_tasks")}
    assert best != search["choice"]
    assert cells[f"{method}/edge"].settings == cells[method].settings | best


def test_the_best_readings_control_differs_only_in_frozen_calibrators():
    runs = {
        cell.label: cell.spec.settings for cell in Plan.read("paper").cells("nccl_beyond_replay")
    }
    assert runs["nccl/best-frozen"] == runs["nccl/best"] | {"outer_lr": 0}


def test_the_best_reading_faces_every_replay_control_that_the_literal_one_does():
    rivals = {claim.id: set(claim.b) for claim in read_claims().claims}
    assert rivals["best-reading-beats-replay"] == rivals["nccl-beats-controls"] - {"nccl/frozen"}


def test_a_title_says_when_the_pixels_are_a_jpeg_copy():
    cells = results(form="cells", experiment="nccl_table2_benchmarks")
    assert set(cells.benchmark_title) == {
        "pMNIST",
        "Split CIFAR-100",
        "Split miniImageNet (JPEG copy)",
        "Split CORe50",
    }
    report = (REPOSITORY / "docs/report.md").read_text()
    assert "| Split miniImageNet |" not in report


def test_the_long_forms_agree_with_the_runs():
    name, keys = "hm_fig4_mnist", ["benchmark", "label", "seed"]
    runs, tasks = (results("published", form, name) for form in ("runs", "tasks"))
    assert runs.acc.isna().tolist() == (runs.status == "diverged").tolist()
    final = tasks[tasks.after == 10].groupby(keys).accuracy.mean()
    assert final.to_dict() == pytest.approx(runs.set_index(keys).acc.dropna().to_dict())
    means = results("published", "traces", name).query("trace == 'mean_alpha'").groupby(keys).value
    assert means.mean().to_dict() == pytest.approx(
        runs.set_index(keys).mean_alpha.dropna().to_dict()
    )


def text_of(notebook):
    cells = nbformat.read(notebook, 4).cells
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    return [output.get("text") or output.data.get("text/markdown") for output in outputs]


def test_figures_redraw_with_no_display_data_or_training(tmp_path, monkeypatch, store_root):
    copy_project(tmp_path, "params.yaml", "notebooks", "results", "docs", "README.md")
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures" / ".generated").write_text("outdated.png\n")
    for name in ("outdated.png", "hm_fig4_mnist_mine.pdf"):
        (tmp_path / "figures" / name).touch()
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.chdir(tmp_path)
    done = clrepro("figures")
    assert done.returncode == 0, done.stderr
    assert not (store_root / "runs").exists()
    drawn, committed = ({f.name for f in root.glob("figures/*")} for root in (tmp_path, REPOSITORY))
    assert drawn == committed | {"hm_fig4_mnist_mine.pdf"}
    for file in (tmp_path / "figures").iterdir():
        if file.suffix in (".csv", ".md", ".tex", ".txt"):  # images depend on Matplotlib's version
            assert file.read_text() == (REPOSITORY / "figures" / file.name).read_text()
    for notebook in tmp_path.glob("notebooks/*.ipynb"):
        assert text_of(notebook) == text_of(REPOSITORY / "notebooks" / notebook.name)
        assert text_of(notebook) or notebook.stem == "explorer"

    execute(tmp_path / "notebooks/hm_transfer.ipynb", tmp_path / "out.ipynb", output="again")
    for name in ("hm_transfer.pdf", "hm_transfer.png"):
        assert (tmp_path / "again" / name).read_bytes() == (
            tmp_path / "figures" / name
        ).read_bytes()


def test_results_and_figures_stay_small():
    files = [
        f for part in ("results", "figures", "notebooks") for f in REPOSITORY.glob(f"{part}/**/*.*")
    ]
    assert sum(file.stat().st_size for file in files) < 25e6


def test_the_memory_table_lists_sizes_in_order_whichever_have_been_run():
    table = (REPOSITORY / "figures" / "nccl_fig2_memory_table.md").read_text()
    assert "| 50 | 100 | 150 | 200 | 250 | no memory |" in table.splitlines()[0]
