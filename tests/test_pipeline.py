"""The real pipeline, with DVC and papermill, at a tiny size."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig

import nbformat
import numpy as np
import pytest
from hatchling.builders.wheel import WheelBuilder
from helpers import METHODS, REPOSITORY, TINY, clrepro, documented_commands, edit_params

from clrepro import UserError, load_checkpoint
from clrepro.report.notebooks import execute
from clrepro.runs.params import read_params
from clrepro.settings.strict import read_yaml

pytestmark = pytest.mark.xdist_group("pipeline")

EXPERIMENTS = list(read_params(REPOSITORY / "params.yaml").experiments)
# Starting a stage takes longer than its work. So DVC runs some of each kind, and one process
# calls the same functions for the others.
BY_DVC = {
    *("hm_table1_datasets", "hm_fig4_mnist", "hm_transfer"),
    *("nccl_table3_ccll", "nccl_class_incremental"),
}
THE_OTHERS = """
import sys
from functools import partial
from pathlib import Path
from clrepro.report.redraw import notebook_stage
from clrepro.runs import stages

stages.sweep = partial(stages.sweep, in_process=True)
for name in sys.argv[1:]:
    stages.train_stage(Path("build/demo"), name)
    notebook_stage(Path("build/demo"), name)
"""


class Project:
    def __init__(self, root):
        self.root, self.build = root, root / "build" / "demo"
        self.env = {key: value for key, value in os.environ.items() if "CLREPRO" not in key}
        self.env |= {"PYTHONPATH": str(root / "src"), "DISPLAY": ":77", "MPLBACKEND": "TkAgg"}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)  # as for users: bytecode must rerun no stage

    def git(self, *words):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", *words]
        return subprocess.check_output(command, cwd=self.root, text=True)

    def repro(self):
        """The stages that ran."""
        done = clrepro("repro", cwd=self.root, env=self.env)
        assert done.returncode == 0, done.stdout + done.stderr
        return re.findall(r"Running stage '(.*)'", done.stdout)

    def stored_runs(self):
        return {path.parent.name for path in self.root.glob(".runs/runs/*/record.json")}


def shrink(params):
    params.update(seeds=1, skip=["core50"], retune=["hm_forty_tasks"])
    params["execution"]["jobs"] = 1  # a worker takes longer to start than these runs take
    params["settings"] = TINY | {"tasks": 2, "samples": 30, "width": 4, "steps": 1}
    del params["settings"]["memory"]
    params["experiments"]["hm_fig4_mnist"]["methods"] = [
        *params["experiments"]["hm_fig4_mnist"]["methods"],
        "si",
    ]
    params["experiments"]["hm_transfer"]["benchmarks"].append("perm-noise")
    params["tuning"]["hm_forty_tasks"]["axes"] = {"hm": ["meta_lr"], "si": ["strength"]}
    params["variants"]["oewc/sweep"] = {"alpha": [1, 1e30]}
    params["experiments"]["hm_beyond_kfac"].update(benchmarks=["mnist-perm"], seeds=1)
    params["experiments"]["hm_fig6_cifar"]["benchmarks"] = ["cifar-perm"]
    params["tuning"]["hm_forty_tasks"].update(
        tasks=2, settings=dict(params["settings"]), configurations=2, most_configurations=2
    )


def keep_few_stages(pipeline):
    for kind, stage in pipeline["stages"].items():
        if kind.startswith(("train", "notebook")):
            stage["foreach"] = [name for name in stage["foreach"] if name in BY_DVC]
            assert stage["foreach"], f"add an experiment of {kind} to BY_DVC"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Unpacked from a wheel, so that this tests what a wheel carries too."""
    root, site = tmp_path_factory.mktemp("a path with spaces"), tmp_path_factory.mktemp("site")
    shutil.unpack_archive(
        next(WheelBuilder(str(REPOSITORY)).build(directory=str(site), versions=["standard"])),
        site,
        "zip",
    )
    unpack = "from clrepro.runs.project import *; assert bundle_root().name == 'bundle'"
    unpack += "; unpack(Path())"
    env = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run([sys.executable, "-c", unpack], cwd=root, env=env, check=True)
    (root / "plugins" / "datasets").mkdir()
    images = np.random.default_rng(0).integers(256, size=(40, 8, 8))
    np.savez(root / "plugins" / "datasets" / "noise.npz", x=images, y=np.arange(40) % 4)
    edit_params(root, shrink)
    edit_params(root, keep_few_stages, "dvc.yaml")
    project = Project(root)
    project.git("init", "--quiet")
    project.git("add", ".")
    project.git("commit", "--quiet", "--message", "tiny")
    project.repro()
    others = [name for name in EXPERIMENTS if name not in BY_DVC]
    command = [sys.executable, "-c", THE_OTHERS, *others]
    subprocess.run(command, cwd=root, env=project.env, check=True)
    return project


def test_every_experiment_has_a_stage_and_a_notebook():
    stages = read_yaml(REPOSITORY / "dvc.yaml")["stages"]
    trained = [name for key in stages if key.startswith("train") for name in stages[key]["foreach"]]
    notebooks = sorted(
        p for p in REPOSITORY.glob("notebooks/[hn]*.ipynb") if "method" not in p.name
    )
    assert sorted(EXPERIMENTS) == sorted(trained) == sorted(stages["notebook"]["foreach"])
    assert sorted(EXPERIMENTS) == [path.stem for path in notebooks]
    for cells in (nbformat.read(path, 4).cells for path in notebooks):
        assert sum("parameters" in cell.metadata.get("tags", []) for cell in cells) == 1


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_each_notebook_writes_its_figures_or_tables_marked_as_a_demo(project, experiment):
    folder = project.build / "figures" / experiment
    figures, tables = list(folder.glob("*.pdf")), list(folder.glob("*.tex"))
    assert figures or tables
    for figure in figures:
        assert b"/Type3" not in figure.read_bytes()
        assert b"/FontFile2" in figure.read_bytes()
        assert figure.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    for table in tables:
        assert "DEMO" in table.read_text()
        assert "DEMO" in table.with_suffix(".md").read_text()
    for file in figures + tables:
        rows = csv.DictReader(file.with_suffix(".csv").read_text().splitlines())
        assert {row["caveat"] for row in rows} == {"demo"}


def test_every_method_leaves_a_checkpoint_that_loads(project):
    files = list(project.build.glob("checkpoints/*/*.pt"))
    assert set(METHODS) <= {file.stem.split("_")[1] for file in files}
    oewc = load_checkpoint(project.build / "checkpoints/hm_fig4_mnist/mnist-perm_oewc_0.pt")
    assert oewc.fisher.max() > 0
    assert (project.build / "checkpoints/hm_fig4_mnist/mnist-perm_hm_meta_0.pt").exists()


def test_skipped_and_diverged_cells_say_so(project):
    def lines(name):
        return (project.build / "figures" / name).read_text().splitlines()

    table2 = lines("nccl_table2_benchmarks/nccl_table2_benchmarks.md")
    assert "CORe50" not in table2[0]
    assert (
        "Not run: all of Split CORe50"
        in (project.build / "notebooks/nccl_table2_benchmarks.ipynb").read_text()
    )
    sweep = lines("hm_constant_alpha/hm_constant_alpha_table.md")
    assert ["1e+30" in line for line in sweep if "1 diverged" in line] == [True]


def test_runs_use_the_retuned_settings(project):
    (tuning,) = [
        t
        for t in json.loads((project.build / "tuning" / "mnist.json").read_text())["searches"]
        if t["method"] == "hm"
    ]
    index = json.loads((project.build / "experiments" / "hm_fig4_mnist.json").read_text())
    cell = next(cell for cell in index["cells"] if cell["label"] == "hm")
    assert len(tuning["trials"]) == 2
    assert cell["settings"]["meta_lr"] == tuning["choice"]["meta_lr"]


def test_plugins_are_rows_like_any_other(project):
    figures = project.build / "figures"
    assert "| SI | 1 |" in (figures / "hm_fig4_mnist/hm_fig4_mnist_table.md").read_text()
    assert "mnist-rota,si,0," in (figures / "hm_fig4_mnist/hm_fig4_mnist.csv").read_text()
    assert (
        "| Permuted noise | OEWC | 1 |"
        in (figures / "hm_transfer/hm_transfer_table.md").read_text()
    )


def test_export_writes_one_page_and_marks_demo_numbers(project):
    assert clrepro("export", cwd=project.root, env=project.env).returncode == 0
    page = (project.build / "report.html").read_text()
    assert all(f'href="#{name}"' in page and f'id="{name}"' in page for name in EXPERIMENTS)
    assert "<math" in page
    assert not re.search(r'<(script|link)|src="(?!data:)|href="(?!#|https:)', page)
    assert all(f'id="{anchor}"' in page for anchor in re.findall(r'href="#(.*?)"', page))
    assert page.count("data:image/png") >= len(list(project.build.glob("figures/*/*.png")))
    macro = r"hm_fig4_mnist:mnist-perm:hm:acc}\\endcsname{[\d.]+ \(demo\)}"
    assert re.search(macro, (project.build / "macros.tex").read_text())


def test_a_second_run_does_nothing_and_git_sees_only_the_lock_file(project):
    assert project.repro() == []
    assert project.git("status", "--porcelain") == "?? dvc.lock\n"


def test_deleted_outputs_come_back_from_the_cache(project):
    figure = project.build / "figures" / "hm_fig4_mnist" / "hm_fig4_mnist.png"
    before = figure.read_bytes()
    for part in ("data/mnist", "runs/hm_fig4_mnist", "figures/hm_fig4_mnist"):
        shutil.rmtree(project.build / part)
    assert project.repro() == []
    assert figure.read_bytes() == before


def test_editing_a_notebook_reruns_it_alone(project):
    path = project.root / "notebooks" / "hm_table1_datasets.ipynb"
    notebook = nbformat.read(path, 4)
    notebook.cells[0].source += " Edited."
    nbformat.write(notebook, path)
    assert project.repro() == ["notebook@hm_table1_datasets"]


def test_editing_a_method_reruns_only_its_runs(project):
    before = project.stored_runs()
    with (project.root / "src/clrepro/methods/ccll.py").open("a") as source:
        source.write("EDITED = True\n")
    expected = ["plan", "train_nccl@nccl_table3_ccll", "notebook@nccl_table3_ccll"]
    assert project.repro() == expected
    assert {name.split("_")[1] for name in project.stored_runs() - before} == {"ccll"}


def test_a_dvc_remote_shares_results_with_a_folder_that_has_no_git(project, tmp_path):
    def dvc(root, *words):
        subprocess.run([sys.executable, "-m", "dvc", *words], cwd=root, check=True)

    other = Project(tmp_path / "colleague")
    ignored = shutil.ignore_patterns(".git", ".runs", "build", "cache", "tmp")
    dvc(project.root, "remote", "add", "--local", "--default", "shared", tmp_path / "remote")
    dvc(project.root, "push")
    shutil.copytree(project.root, other.root, ignore=ignored)
    dvc(other.root, "config", "--local", "core.no_scm", "true")
    dvc(other.root, "pull")
    assert other.repro() == []
    assert (other.build / "figures" / "hm_fig4_mnist" / "hm_fig4_mnist.pdf").exists()


def test_the_manuals_dvc_commands(project):
    project.git("add", ".")
    project.git("commit", "--quiet", "--message", "with dvc.lock")
    env = project.env | {
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    }
    env |= {
        f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }

    def dvc(*words):
        command = [sys.executable, "-m", "dvc", *words]
        return subprocess.check_output(command, cwd=project.root, env=env, text=True)

    def plots():
        return (project.root / "dvc_plots" / "index.html").read_text()

    before = project.stored_runs()
    metrics, _, _, table, _ = (dvc(*words[1:]) for words in documented_commands("dvc", "paper"))
    assert re.search(r"mnist-perm/imm-mode.json +[\d.]+", metrics)
    assert ".keep" not in metrics
    assert project.git("status", "--porcelain") == ""
    assert project.stored_runs() > before
    assert max(map(len, table.splitlines())) <= 120
    assert re.search(r" 0\.02 .*\n", table)
    assert [png for png in project.build.glob("figures/*/*.png") if png.name not in plots()] == []

    names = dvc("exp", "list", "--name-only").split()
    assert re.search(r"mnist-perm/\w+.json +accuracy", dvc("metrics", "diff", *names))
    dvc("plots", "diff", *names)
    assert all(f'"rev": "{name}"' in plots() for name in names)
    assert '"method": "imm/mode"' in plots()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"profil": "demo"}, "unknown notebook parameter 'profil'. Did you mean 'profile'"),
        ({"profile": "demo", "methods": "hm,owec"}, "Did you mean 'oewc'"),
    ],
)
def test_a_misspelt_notebook_parameter_fails(project, parameters, message, tmp_path, monkeypatch):
    monkeypatch.chdir(project.root)
    with pytest.raises(UserError, match=message):
        execute(REPOSITORY / "notebooks/hm_fig4_mnist.ipynb", tmp_path / "out.ipynb", **parameters)


def test_the_kernel_is_this_environments_whatever_python3_names(tmp_path, monkeypatch):
    spec = tmp_path / "kernels" / "python3"
    spec.mkdir(parents=True)
    (spec / "kernel.json").write_text(
        '{"argv": ["false"], "display_name": "", "language": "python"}'
    )
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    cell = nbformat.v4.new_code_cell("import sys; print(sys.prefix)")
    metadata = {"language_info": {"name": "python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[cell], metadata=metadata), tmp_path / "in.ipynb")
    execute(tmp_path / "in.ipynb", tmp_path / "out.ipynb")
    assert nbformat.read(tmp_path / "out.ipynb", 4).cells[-1].outputs[0].text.strip() == sys.prefix
