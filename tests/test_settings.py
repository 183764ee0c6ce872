"""Bad input fails before any training, and says what to do."""

import subprocess
import sys

import pytest
from helpers import REPOSITORY, copy_project, edit_params

import clrepro
from clrepro import UserError, plugins
from clrepro.methods import method_class
from clrepro.runs.experiments import Plan
from clrepro.runs.project import set_profile
from clrepro.runs.spec import resolve

PARAMS = (REPOSITORY / "params.yaml").read_text()
HUGE_SWEEP = {key: list(range(1, 101)) for key in ("lr", "samples", "steps")}
ALIASES = f"[&a0 [0], {', '.join(f'&a{i + 1} [' + f'*a{i}, ' * 10 + ']' for i in range(10))}]"


@pytest.mark.parametrize(
    ("benchmark", "method", "options", "message"),
    [
        ("mnist-prem", "hm", {}, "Did you mean 'mnist-perm'"),
        ("mnist-perm", "owec", {}, "Did you mean 'oewc'"),
        ("mnist-perm", "oewc", {"alhpa": 1}, "Did you mean 'alpha'"),
        ("mnist-perm", "imm", {"merge": "mod"}, "Did you mean 'mode'"),
        ("mnist-perm", "hm", {"profile": "papers"}, "Did you mean 'paper'"),
        ("mnist-perm", "hm", {"meta_benchmark": "cifar-prem"}, "Did you mean 'cifar-perm'"),
        ("mnist-perm", "oewc", {"lr": -1}, "lr: should be greater than 0"),
        ("mnist-perm", "oewc", {"lr": float("nan")}, "lr: should be a finite number"),
        ("mnist-perm", "oewc", {"lr": True}, "lr: expected a number"),
        ("mnist-perm", "oewc", {"tasks": 10**6}, "less than or equal to 1000"),
        ("mnist-perm", "oewc", {"seeds": range(10**9)}, "between 1 and 1000 seeds"),
        ("mnist-perm", "oewc", {"seeds": [-1]}, "whole numbers from 0"),
        ("mnist-perm", "oewc", {"jobs": 0}, "jobs: should be greater than or equal to 1"),
        ("mnist-perm", "oewc", {"device": "gpu"}, "cannot use device 'gpu'"),
        ("mnist-perm", "oewc", {"block": 4}, "block is a setting of the bperm benchmarks"),
        ("mnist-bperm", "oewc", {"block": 8}, "nearest size that does is 7"),
        ("mnist-bperm", "oewc", {"block": 28}, "nearest size that does is 14"),
        ("split-cifar", "er", {"tasks": 21}, "at most 20 tasks"),
        ("split-cifar", "er", {"batch_size": 1}, "BatchNorm needs"),
        ("split-cifar", "hm", {}, "Set meta_benchmark"),
        ("pmnist", "ccll", {}, "Use a split benchmark"),
        ("pmnist", "nccl", {"memory": 0}, "current=incoming"),
        ("pmnist", "er", {"lr": 0.1, "LR": 0.2}, "lr is given twice"),
        ("pmnist", "er", {"lr": "0,01"}, "Write a decimal point"),
        ("pmnist", "gem", {"width": 4096, "depth": 32}, "over the limit of 200,000,000"),
        ("split-cifar", "single", {"width": 4096}, "over the limit of 200,000,000"),
        ("mnist-perm", "oewc/sweep", {}, "sweeps alpha. Set alpha"),
        ("mnist-perm", "hm/litral", {}, "Did you mean 'hm/literal'"),
        ("pmnist", "er", {"class_order": "natural"}, "a setting of the split benchmarks"),
        ("split-cifar", "er", {"class_order": "sorted"}, "expected natural, a whole number or"),
        ("pmnist", "er", {"scenario": "class"}, "a setting of the split benchmarks"),
        ("split-cifar", "ctn", {"scenario": "class"}, "CTN needs each test sample's task"),
        ("split-cifar", "ccll", {"scenario": "domain"}, "CCLL needs each test sample's task"),
        ("split-mnist", "independent", {"scenario": "class"}, "needs each test sample's task"),
        ("mnist-perm", "oewc", {"implicit": True, "optimizer": "adam"}, "solved for plain SGD"),
        ("pmnist", "er", {"momentum": 0.9, "optimizer": "adam"}, "Adam has its own"),
        ("pmnist", "er", {"augment": "crop-flip"}, "scramble a permuted image"),
        ("mnist-perm", "imm", {"average": 0.9}, "chooses the weights that it evaluates"),
        ("split-mnist", "er", {"memory_total": 9}, "Use 10 or more"),
        ("pmnist", "ctn", {"memory": 0}, "memory: should be greater than or equal to 5"),
    ],
)
def test_a_bad_run_is_refused(benchmark, method, options, message, store_root):
    with pytest.raises(UserError, match=message):
        clrepro.run(benchmark, method, **options)
    assert not (store_root / "runs").exists()


def test_names_may_be_typed_in_any_case():
    typed = resolve("MNIST-Perm", "IMM", "Demo", {"LR": "1e-3", "merge": "Mode"})
    assert typed == resolve("mnist-perm", "imm", "demo", {"lr": 0.001, "merge": "mode"})


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(tmp_path, text, encoding="utf-8", profile=None):
    (tmp_path / "params.yaml").write_bytes(text.encode(encoding))
    return Plan.read(profile).checked()


def changed(old, new):
    assert old in PARAMS
    return PARAMS.replace(old, new, 1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("profile: demo", "profil: demo", "Did you mean 'profile'"),
        ("profile: demo", "profile: published", "Choose from: demo, paper"),
        ("profile: demo", "profile: Paper", "in lower case"),
        ("skip: []", "skip: [core]", "Did you mean 'core50'"),
        ("skip: []", "skip: []\nskip: []", 'line 8: found duplicate key "skip"'),
        ("skip: []", "skip: [", "params.yaml, line"),
        ("  executor:", "\texecutor:", "line 13: .* Type a space for the tab"),
        ("format: 1", "format:\xa01", "Type a space for the no-break space"),
        pytest.param(PARAMS, "", "experiments: is missing", id="empty"),
        ("seeds: null", "seeds: 1000000", "seeds: should be less than or equal to 1000"),
        ("retune: []", "retune: [pmnst]", "Did you mean 'pmnist'"),
        ("settings: {} ", "settings: {learning_rate: 1} ", "unknown setting 'learning_rate'"),
        ("executor: local", "executor: slrum", "Did you mean 'slurm'"),
        ("[single, ewc,", "[single, ecw,", "hm_fig4_mnist: unknown method 'ecw'"),
        ("[single, ewc,", "[single, single,", "lists single twice"),
        ("imm, imm/mode,", "imm, imm/mod,", "Did you mean 'imm/mode'"),
        ("[1, 2, 4, 7, 14]", "[1, 5]", "hm_fig3_bperm: single on mnist-bperm: block 5"),
        ("seeds: null", "seeds: 0-4", "5 means seeds 0 to 4"),
        ("    seeds: 10", "    seeds: [0, 1]", "5 means seeds 0 to 4"),
        ("settings: {} ", "settings: {lr: 0,01} ", "Write a decimal point"),
        ("settings: {} ", "settings: {lr: 1, LR: 2} ", "lr is given twice"),
        ("settings: {} ", "settings: {lr: 2024-13-45} ", "lr: should be a valid number"),
        ("{merge: mode}", "{merge: mode}\n  IMM/Mode: {}", "imm/mode is given twice"),
        pytest.param(
            "settings: {} ", f"settings: {HUGE_SWEEP} ", "limit of 1,000 cells", id="sweep"
        ),
        pytest.param("skip: []", f"skip: {ALIASES}", "over 100,000 values", id="aliases"),
        pytest.param("skip: []", f"skip: {'[' * 2000}{']' * 2000}", "too deeply", id="nested"),
        ("skip: []", "skip: &self [*self]", "within itself"),
        pytest.param("skip: []", "#" * 10**6, "limit of 1,000,000 bytes", id="long"),
        ("[1, 2, 4, 7, 14]", "[]", "block is an empty list"),
    ],
)
def test_a_bad_params_file_is_refused(old, new, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(tmp_path, changed(old, new))


def test_a_params_file_as_people_save_and_type_it(tmp_path):
    clean = changed("settings: {} ", "settings: {lr: 0.001} ")
    typed = clean.replace("0.001}", "1e-3}").replace(" hm, ", " HM, ").replace("\n", "\r\n")
    assert read(tmp_path, typed, "utf-8-sig").runs() == read(tmp_path, clean).runs()
    with pytest.raises(UserError, match="Save it as UTF-8"):
        read(tmp_path, clean, "utf-16")


def test_a_cap_on_seeds_and_skipped_datasets_leave_the_other_runs_as_they_are(tmp_path):
    whole = read(tmp_path, PARAMS, profile="paper")
    text = changed("seeds: null", "seeds: 2").replace("skip: []", "skip: [CIFAR10, core50]")
    kept = [
        run
        for run in whole.runs_to_train()
        if run.seed < 2 and not any(r.dataset in ("cifar10", "core50") for r in run.chain())
    ]
    assert set(read(tmp_path, text, profile="paper").runs_to_train()) == set(kept)


def test_only_a_change_to_the_protocol_counts_as_a_departure(tmp_path):
    def departures():
        plan = Plan.read("paper")
        cells = map(plan.cells, plan.params.experiments)
        return {pair for group in cells for cell in group for pair in cell.departures.items()}

    copy_project(tmp_path, "params.yaml")
    assert departures() == set()
    edit_params(tmp_path, lambda p: p["experiments"]["hm_fig4_mnist"].update(settings={"tasks": 3}))
    assert departures() == {("tasks", 3)}

    file = copy_project(tmp_path, "params.yaml", "papers") / "papers" / "protocols.yaml"
    file.write_text("# A comment changes nothing.\n" + file.read_text())
    assert departures() == set()
    file.write_text(file.read_text().replace("{block: 4}", "{block: 7}"))
    stamped = [cell.spec for cell in Plan.read("paper").cells("hm_fig4_mnist") if cell.departures]
    assert {(spec.benchmark, spec.settings["block"]) for spec in stamped} == {("mnist-bperm", 7)}


def test_setting_the_profile_changes_one_word(tmp_path):
    file = tmp_path / "params.yaml"
    file.write_bytes(b'\xef\xbb\xbfprofile: "demo"  # demo or paper\r\nseeds: 3\r\n')
    set_profile(file, "paper")
    assert file.read_bytes() == b'\xef\xbb\xbfprofile: "paper"  # demo or paper\r\nseeds: 3\r\n'


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import clrepro.cli", ["numpy", "pydantic", "torch"]),
        ("import clrepro, clrepro.notebook; clrepro.results()", ["torch"]),
        ("import clrepro.runs.compute", ["clrepro.report", "matplotlib"]),
    ],
)
def test_what_should_be_quick_imports_nothing_slow(code, absent):
    check = f"{code}; import sys; print([name for name in {absent} if name in sys.modules])"
    done = subprocess.run([sys.executable, "-c", check], cwd=REPOSITORY, capture_output=True)
    assert done.stdout.strip() == b"[]", done.stderr


def test_planning_an_experiment_checks_a_plugins_files_once(tmp_path, monkeypatch):
    copy_project(tmp_path, "params.yaml")
    method_class("kfac")
    checked, real = [], plugins.with_imports
    monkeypatch.setattr(plugins, "with_imports", lambda files: checked.extend(files) or real(files))
    Plan.read("paper").cells("hm_beyond_kfac")
    assert [file.name for file in checked] == ["kfac.py"]
