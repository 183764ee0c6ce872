"""The notebooks as someone opens them by hand."""

import secrets
import shutil
import socket
import subprocess
import sys

import nbformat
import pytest
from helpers import REPOSITORY, TINY, copy_project, edit_params, tiny, wait_until

import clrepro
from clrepro.explorer import BUSY, Explorer, draw
from clrepro.files import read_json, write_json
from clrepro.report.notebooks import execute
from clrepro.runs import compute

ENDLESS = """
import time
from clrepro import Method

class Endless(Method):
    title = "Endless"

    def update(self, batch):
        time.sleep(600)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(copy_project(tmp_path, "params.yaml", "notebooks", "results"))
    return tmp_path


def test_the_explorers_controls(project, monkeypatch):
    explorer = Explorer()
    controls, first = explorer.controls, explorer.picture.value
    assert [name for name, control in controls.items() if control.disabled] == ["alpha", "memory"]
    controls["method"].value = "oewc"
    controls["alpha"].value, controls["block"].value = 3, 7
    assert (explorer.record["settings"]["alpha"], explorer.record["settings"]["block"]) == (3, 7)
    assert explorer.picture.value != first

    controls["benchmark"].value = "cifar-bperm"
    assert [size for _, size in controls["block"].options] == [1, 2, 4, 8, 16]
    offered = dict(controls["method"].options)
    assert (offered["Single"], "CCLL" in offered, "hm-meta" in offered.values()) == (
        "single",
        False,
        False,
    )
    controls["method"].value = "multitask"
    assert len(explorer.record["accuracy"]) == 1

    monkeypatch.setattr(compute, "train", None)  # what has been seen needs no training
    controls["method"].value = "oewc"
    assert explorer.status.value.startswith("Average accuracy")

    def interrupted(*_):
        shown.extend(
            [explorer.picture.layout.display, explorer.status.value, controls["method"].disabled]
        )
        raise KeyboardInterrupt

    shown = []
    monkeypatch.setattr(compute, "train", interrupted)
    controls["method"].value = "ewc"
    assert shown == ["none", BUSY, True]
    assert explorer.status.value.startswith("Stopped")
    assert not controls["method"].disabled


@pytest.mark.parametrize(("changes", "panels"), [({"lr": 1e30}, 0), ({"alpha": 1e30}, 1)])
def test_a_diverged_run_draws_no_empty_axes(changes, panels):
    figure = draw(finish_diverged(tiny("oewc", **changes)))
    assert all(ax.images or ax.lines for ax in figure.axes)
    assert sum(ax.axison for ax in figure.axes) == panels


def finish_diverged(spec):
    return clrepro.run(spec.benchmark, spec.method, **spec.settings)[0]


@pytest.mark.parametrize(
    ("name", "pictures"),
    [("00_start_here", 3), ("explorer", 1), ("hm_method", 2), ("nccl_method", 2)],
)
def test_the_introductory_notebooks_run(project, name, pictures):
    execute(project / "notebooks" / f"{name}.ipynb", project / "out.ipynb")
    outputs = [o for cell in nbformat.read("out.ipynb", 4).cells for o in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == pictures


def outputs(path):
    return [o for cell in nbformat.read(path, 4).cells for o in cell.get("outputs", [])]


def test_a_live_run_needs_no_pipeline_and_overwrites_no_real_figure(project):
    edit_params(project, lambda params: params.update(settings=TINY))
    notebook, scratch = project / "notebooks" / "hm_transfer.ipynb", project / "build" / "scratch"
    execute(notebook, project / "out.ipynb")
    real = (scratch / "hm_transfer.pdf").read_bytes()
    execute(notebook, project / "out.ipynb", profile="live")
    assert (scratch / "hm_transfer.pdf").read_bytes() == real
    table = (scratch / "demo" / "hm_transfer_table.md").read_text()
    assert table.count(" | 2 | ") == 8
    assert "DEMO" in table
    streams = [o for o in outputs("out.ipynb") if o.output_type == "stream"]
    assert {stream.name for stream in streams} == {"stdout"}  # the other is a pink box
    assert "Saved build/scratch/demo/hm_transfer.pdf" in "".join(stream.text for stream in streams)


def test_a_filter_changes_no_finding_and_a_title_stays_text(project):
    name, title = "nccl_table2_benchmarks", "$x^$ <b>β→γ</b>"
    index = read_json(file := project / "results" / "experiments" / f"{name}.json")
    for cell in index["cells"]:
        cell["title"] = title if cell["label"] == "er" else cell["title"]
    write_json(file, index)
    filters = {
        "methods": "nccl,agem,er",
        "benchmarks": "pMNIST",
        "width": "single",
        "formats": "svg",
    }
    execute(project / "notebooks" / f"{name}.ipynb", project / "out.ipynb", **filters)
    verdicts = [
        outputs(f)[-1].data["text/markdown"] for f in ("out.ipynb", f"notebooks/{name}.ipynb")
    ]
    assert verdicts[0].partition("controls")[0] == verdicts[1].partition("controls")[0]
    table = (project / "build" / "scratch" / f"{name}.md").read_text()
    assert len(table.splitlines()) == 2 + 3
    assert "**" not in table  # none of these three is the best
    assert "<b>" not in table


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def lab(project):
    """JupyterLab on loopback. Yields a function from a notebook's name to its address."""
    copy_project(project, "docs")
    (project / "plugins" / "methods").mkdir(parents=True, exist_ok=True)
    (project / "plugins" / "methods" / "endless.py").write_text(ENDLESS)
    clear = [sys.executable, "-m", "nbconvert", "--clear-output"]  # so that an output proves a run
    subprocess.run([*clear, *project.glob("notebooks/*.ipynb")], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port, token = probe.getsockname()[1], secrets.token_hex()
    options = [f"--port={port}", f"--IdentityProvider.token={token}", "--LabApp.news_url=None"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    options += ["--LabApp.extension_manager=readonly", f"--LabApp.workspaces_dir={project}/.lab"]
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    server = subprocess.Popen([*command, *options])
    try:
        wait_until(lambda: listening(port))
        yield (
            lambda name: (
                f"http://127.0.0.1:{port}/lab/tree/notebooks/{name}.ipynb?token={token}&reset"
            )
        )
    finally:
        server.terminate()
        server.wait(60)


@pytest.mark.browser
def test_in_jupyterlab(lab):
    from playwright.sync_api import expect, sync_playwright

    def run_all(name):
        page = browser.new_page(viewport={"width": 1300, "height": 1900})
        page.goto(lab(name))
        page.get_by_text("(ipykernel) | Idle").wait_for()
        page.wait_for_timeout(3000)  # a kernel that is still connecting drops the cells
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.get_by_text("Run All Cells", exact=True).click()
        return page

    def photograph(page, name):
        page.locator('.jp-Notebook-ExecutionIndicator[data-status="idle"]').wait_for(
            timeout=120_000
        )
        page.wait_for_timeout(1000)
        page.screenshot(path=REPOSITORY / "build" / "screenshots" / f"{name}.png")

    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = run_all("00_start_here")
        expect(page.get_by_text("Average accuracy")).to_have_count(3)
        photograph(page, "start")

        page = run_all("hm_fig4_mnist")
        expect(page.get_by_text("HM varies less over seeds than EWC")).to_be_attached()
        photograph(page, "figure")
        page.get_by_role("link", name="The protocol").click()
        expect(page.locator(".jp-MarkdownViewer h1")).to_be_visible()

        page = run_all("explorer")
        before = page.get_by_text("Average accuracy")
        expect(before).to_be_visible()
        shown = before.inner_text()
        page.get_by_label("method", exact=True).select_option("ER")
        expect(page.get_by_text(shown)).to_have_count(0)
        expect(page.get_by_text("Average accuracy")).to_be_visible()
        photograph(page, "explorer")
        page.get_by_label("method", exact=True).select_option("Endless")
        expect(page.get_by_text("Training…")).to_be_visible()
        page.locator('[data-command="notebook:interrupt-kernel"]').first.click()
        expect(page.get_by_text("Stopped.")).to_be_visible(timeout=20_000)
