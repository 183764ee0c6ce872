"""On a real Slurm. docs/scaling.md has the command."""

import subprocess

import pytest
from helpers import clrepro, copy_project, edit_params, tiny, wait_until

from clrepro import UserError
from clrepro.runs import slurm
from clrepro.runs.execute import RunsFailed, sweep
from clrepro.runs.params import Execution
from clrepro.runs.store import Store

pytestmark = pytest.mark.slurm

OPTIONS = {"partition": "test", "minutes": 10, "memory_gb": 2}
ON_SLURM = Execution(executor="slurm", slurm=OPTIONS)
LONG = tiny("er", tasks=40, samples=1000, evaluate="final")


def queue(field):
    return subprocess.check_output(["squeue", "--noheader", f"--format={field}"], text=True).split()


def locally(*specs):
    return sweep(specs, Store(), Execution(), in_process=True)


def test_after_one_submission_the_pipeline_only_collects(tmp_path, store_root):
    def one_experiment(params):
        settings = tiny("hm", "mnist-perm").settings
        only = {"benchmarks": ["mnist-perm"], "methods": ["single", "hm"], "settings": settings}
        params.update(experiments={"x": only}, execution={"executor": "slurm", "slurm": OPTIONS})

    edit_params(copy_project(tmp_path, "params.yaml"), one_experiment)
    assert "4 remaining runs" in clrepro("fetch", cwd=tmp_path).stdout
    assert "Submitted 4 runs" in clrepro("submit", cwd=tmp_path).stdout
    assert "Submitted 0 runs" in clrepro("submit", cwd=tmp_path).stdout  # they are queued
    wait_until(lambda: not queue("%i"))
    logs = sorted(store_root.glob("slurm/*"))
    for stage in (["plan"], ["data", "mnist"], ["tune", "mnist"], ["train", "x"]):
        assert clrepro("stage", stage[0], "build/demo", *stage[1:], cwd=tmp_path).returncode == 0
    assert len(list(tmp_path.glob("build/demo/runs/x/*.json"))) == 4
    assert sorted(store_root.glob("slurm/*")) == logs


def test_a_requeued_job_goes_on_from_its_checkpoint(new_store):
    entry = Store().entry(LONG)
    job = slurm.submit([entry], ON_SLURM)[entry]
    wait_until(lambda: entry.progress()[0])
    subprocess.run(["scancel", "--signal=USR2", job], check=True)  # Slurm's notice of a time limit
    wait_until(lambda: queue("%T") == ["PENDING"])
    assert 0 < entry.progress()[0] < 1
    subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now"], check=True)
    resumed = sweep([LONG], Store(), ON_SLURM)[LONG]
    new_store()
    assert resumed["accuracy"] == locally(LONG)[LONG]["accuracy"]


def test_a_failed_job_is_reported_and_the_other_finishes():
    good, bad = tiny("single"), tiny("er")
    Store().entry(bad).checkpoint_file.mkdir(parents=True)  # so that it cannot be written
    with pytest.raises(RunsFailed, match="pmnist er seed 0 failed: Slurm job") as failure:
        sweep([good, bad], Store(), ON_SLURM)
    assert list(failure.value.records) == [good]


def test_an_unknown_partition_is_named():
    execution = Execution(executor="slurm", slurm={"partition": "nowhere"})
    with pytest.raises(UserError, match="nowhere"):
        sweep([tiny("single")], Store(), execution)
