"""The committed figures, tables and pages are what the committed records give."""

import re

from helpers import REPOSITORY, clrepro, copy_project

from clrepro.publishing.documents import documents, published_results
from clrepro.report.notebooks import execute
from clrepro.runs.plan import Plan
from clrepro.runs.record import spec_of


def test_summaries_report_and_readme_follow_from_the_records():
    for path, text in documents(REPOSITORY, published_results(REPOSITORY)).items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} is stale: run `make figures`"


def test_published_records_are_on_protocol_and_name_a_clean_commit(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    protocol = set(Plan.read("paper").all_runs_to_train())
    records = [
        r for results in published_results(REPOSITORY) for c in results.cells for r in c.records
    ]
    assert records
    for record in records:
        assert spec_of(record) in protocol
        assert re.fullmatch("[0-9a-f]{40}", record["provenance"]["commit"])


def test_figures_redraw_with_no_display_data_or_training(tmp_path, monkeypatch, store_root):
    copy_project(tmp_path, "params.yaml", "notebooks", "results", "docs", "README.md")
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.chdir(tmp_path)
    done = clrepro("figures")
    assert done.returncode == 0, done.stderr
    assert not (store_root / "runs").exists()
    drawn, committed = ({f.name for f in root.glob("figures/*")} for root in (tmp_path, REPOSITORY))
    assert drawn == committed
    for file in (tmp_path / "figures").iterdir():
        if file.suffix in (".csv", ".md", ".tex"):  # images depend on Matplotlib's version
            assert file.read_text("utf-8") == (REPOSITORY / "figures" / file.name).read_text(
                "utf-8"
            )

    execute(tmp_path / "notebooks/hm_fig4_mnist.ipynb", tmp_path / "out.ipynb", output="again")
    for name in ("hm_fig4_mnist.pdf", "hm_fig4_mnist.png"):
        assert (tmp_path / "again" / name).read_bytes() == (
            tmp_path / "figures" / name
        ).read_bytes()


def test_results_and_figures_stay_small():
    files = [*REPOSITORY.glob("results/**/*.*"), *REPOSITORY.glob("figures/*")]
    assert sum(file.stat().st_size for file in files) < 25e6
