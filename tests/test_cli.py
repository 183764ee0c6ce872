import json

import pytest
from helpers import arguments, clrepro, copy_project, edit_params, tiny

from clrepro import UserError, run
from clrepro.cli import parse_seeds, parse_settings
from clrepro.runs.progress import time_left
from clrepro.runs.store import Store


def test_json_goes_to_standard_output_and_progress_to_standard_error():
    spec = tiny("er")
    done = clrepro(*arguments(spec), "--seeds", "0,2-3", "--jobs", "1", "--json")
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert [record["seed"] for record in records] == [0, 2, 3]
    assert records == run("pmnist", "er", seeds=[0, 2, 3], **spec.settings)
    assert (records[0]["format"], records[0]["profile"]) == (1, "demo")
    assert records[0]["settings"] == spec.settings
    assert records[0]["seconds"].keys() == {"train", "evaluate"}
    assert "3/3 runs" in done.stderr


def test_a_sweep_goes_on_after_a_run_diverges():
    done = clrepro(*arguments(tiny("oewc", alpha=1e12)), "--seeds", "0-1", "--jobs", "1")
    assert done.returncode == 0
    assert done.stdout.count("diverged at task 2") == 2


def test_bad_input_is_one_line_without_a_traceback():
    done = clrepro("run", "pmnist", "ncl")
    assert done.returncode == 1
    assert done.stderr.startswith("error: unknown method 'ncl'. Did you mean 'nccl'?")
    assert len(done.stderr.splitlines()) == 1


def test_damaged_raw_data_fail_before_training(tmp_path, monkeypatch, store_root):
    raw = tmp_path / "MNIST" / "raw"
    raw.mkdir(parents=True)
    for split in ("train", "t10k"):
        for name in (f"{split}-images-idx3-ubyte", f"{split}-labels-idx1-ubyte"):
            (raw / name).write_text("<html>")
    monkeypatch.setenv("CLREPRO_DATA", str(tmp_path))
    with pytest.raises(UserError, match="-ubyte"):
        run("pmnist", "er", profile="paper")
    assert not (store_root / "runs").exists()


@pytest.mark.parametrize("text", ["", "a", "3-1", "1-", "-1"])
def test_unreadable_seeds(text):
    with pytest.raises(UserError, match="Write it like"):
        list(parse_seeds(text))


def test_settings_on_the_command_line():
    parsed = parse_settings(["lr=1e-3", "implicit = false", "samples=null", "merge=mode"])
    assert parsed == {"lr": 0.001, "implicit": False, "samples": None, "merge": "mode"}
    for bad in (["lr"], ["lr="], ["lr=1", "LR=2"], ["lr=["]):
        with pytest.raises(UserError, match="--set"):
            parse_settings(bad)


def test_plan_counts_done_and_remaining_runs(tmp_path):
    spec = tiny("hm")
    only = {"benchmarks": ["pmnist"], "methods": ["hm"], "demo": {"seeds": 3}}
    only["settings"] = spec.settings
    edit_params(copy_project(tmp_path, "params.yaml"), lambda p: p.update(experiments={"x": only}))
    run("pmnist", "hm", **spec.settings)
    done = clrepro("plan", cwd=tmp_path)
    row = next(line for line in done.stdout.splitlines() if line.startswith("| x"))
    assert [cell.strip() for cell in row.split("|")[2:4]] == ["2", "4"]  # with the meta-models
    assert "measured on" in done.stdout


def test_a_time_is_promised_only_once_every_kind_of_run_has_shown_its_pace():
    quick, slow = tiny("single"), tiny("gem")
    progress = {
        quick: (1, 2.0),
        quick.with_seed(1): (0, 0),
        slow: (0, 0),
        slow.with_seed(1): (0, 0),
    }
    assert time_left(progress, 2) == ""
    progress[slow] = 0.25, 10.0
    assert time_left(progress, 1) == "at least 01:12 left, "  # 2 + 30 + 40 s
    assert time_left(progress, 2) == "at least 00:40 left, "
    progress[slow] = 1, 100.0
    assert time_left(progress, 1) == "about 01:42 left, "


def test_a_store_that_cannot_be_written_is_named(store_root):
    spec = tiny("er")
    Store().entry(spec).checkpoint_file.mkdir(parents=True)
    done = clrepro(*arguments(spec))
    assert "cannot write" in done.stderr
    assert "checkpoint.pt" in done.stderr
    assert "Traceback" not in done.stderr
