"""The notebooks as someone opens them by hand."""

import secrets
import shutil
import socket
import subprocess
import sys

import nbformat
import pytest
from helpers import REPOSITORY, TINY, copy_project, edit_params, wait_until

from clrepro.explorer import Explorer
from clrepro.report.notebooks import execute
from clrepro.runs import compute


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
    assert controls["block"].options == (1, 2, 4, 8, 16)
    controls["method"].value = "ccll"
    assert "Use a split benchmark" in explorer.status.value
    controls["method"].value = "multitask"
    assert len(explorer.record["accuracy"]) == 1

    monkeypatch.setattr(compute, "train", None)  # what has been seen needs no training
    controls["method"].value = "oewc"
    assert explorer.status.value.startswith("Average accuracy")


@pytest.mark.parametrize(("name", "pictures"), [("00_start_here", 3), ("explorer", 1)])
def test_the_introductory_notebooks_run(project, name, pictures):
    execute(project / "notebooks" / f"{name}.ipynb", project / "out.ipynb")
    outputs = [o for cell in nbformat.read("out.ipynb", 4).cells for o in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == pictures


def test_a_figure_notebook_trains_live_with_no_pipeline_run(project):
    edit_params(project, lambda params: params.update(settings=TINY))
    execute(project / "notebooks" / "hm_transfer.ipynb", project / "out.ipynb", profile="live")
    table = (project / "build" / "scratch" / "hm_transfer_table.md").read_text(encoding="utf-8")
    assert table.count(" | 2 | ") == 8
    assert "DEMO" in table


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def lab(project):
    """JupyterLab on loopback. Yields a function from a notebook's name to its address."""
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
                f"http://127.0.0.1:{port}/doc/tree/notebooks/{name}.ipynb?token={token}&reset"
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
        page.locator('.jp-Notebook-ExecutionIndicator[data-status="idle"]').wait_for()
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
        expect(page.get_by_text("Among the sequential methods:", exact=True)).to_be_visible()
        photograph(page, "figure")

        page = run_all("explorer")
        before = page.get_by_text("Average accuracy")
        expect(before).to_be_visible()
        shown = before.inner_text()
        page.get_by_label("method", exact=True).select_option("er")
        expect(page.get_by_text(shown)).to_have_count(0)
        expect(page.get_by_text("Average accuracy")).to_be_visible()
        photograph(page, "explorer")
