"""The manual's examples run. test_pipeline.py runs those that need DVC."""

import re
import subprocess
import sys

import pytest
from helpers import REPOSITORY, copy_project, documented, documented_commands
from typer.main import get_command
from typer.testing import CliRunner

import clrepro as package
from clrepro.cli import app
from clrepro.data.benchmarks import BENCHMARKS
from clrepro.methods import BUILT_IN, method_class

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


@pytest.mark.parametrize("command", documented_commands("clrepro run"), ids=" ".join)
def test_run_commands(command, monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    done = CliRunner().invoke(app, command[1:], catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    assert "average accuracy" in done.stdout


@pytest.mark.parametrize("code", documented("python"), ids=lambda code: code.split()[-1][:20])
def test_python_examples(code, monkeypatch, capsys):
    monkeypatch.chdir(REPOSITORY)
    exec(code, {})
    assert re.search(r"0\.\d+", capsys.readouterr().out)


def test_papermill_chooses_methods_width_and_format(tmp_path):
    copy_project(tmp_path, "params.yaml", "notebooks", "results")
    (command,) = documented_commands("papermill")
    subprocess.run([sys.executable, "-m", *command], cwd=tmp_path, check=True, capture_output=True)
    scratch = tmp_path / "build" / "scratch"
    svg = (scratch / "hm_fig4_mnist.svg").read_text()
    assert 'width="244.8pt"' in svg  # 3.4 inches
    assert "OEWC" in svg
    assert "IMM" not in svg
    assert not list(scratch.glob("*.pdf"))


def test_every_command_method_and_setting_is_documented():
    commands = [name for name, command in get_command(app).commands.items() if not command.hidden]
    settings = {key for name in BUILT_IN for key in method_class(name).Settings.model_fields}
    spans = set(re.findall(r"`(?:clrepro )?([\w-]+)(?:`|[ =:(])", MANUAL))  # whole words, as code
    assert sorted({*commands, *BUILT_IN, *settings, *BENCHMARKS, *package.__all__} - spans) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
