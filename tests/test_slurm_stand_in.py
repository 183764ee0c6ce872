"""What we assume of a cluster, with scripts that stand in for sbatch and squeue."""

import os

import pytest
import torch
from helpers import tiny

from clrepro import UserError
from clrepro.files import write_json
from clrepro.runs import local, slurm
from clrepro.runs.params import Execution
from clrepro.runs.store import Store

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses shell scripts")

SCRIPTS = {
    "sbatch": 'cp "$1" job.sh; env > job.env; echo x >> calls; echo "Submitted batch job $$"',
    "squeue": "if [ -e fail ]; then rm fail; exit 1; fi",
    "srun": "",
}


@pytest.fixture(autouse=True)
def cluster(tmp_path, monkeypatch):
    for name, body in SCRIPTS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "POLL_SECONDS", 0)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def entries(count=1):
    return [Store().entry(tiny("single").with_seed(seed)) for seed in range(count)]


def site(**options):
    return Execution(executor="slurm", slurm=options)


def test_a_job_asks_for_requeueing_and_a_sites_options_and_inherits_no_allocation(
    cluster, monkeypatch
):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "1")
    slurm.submit(entries(), site(memory_gb=None, options={"qos": "long", "constraint": "a100"}))
    script = (cluster / "job.sh").read_text()
    assert all(
        f"#SBATCH --{flag}\n" in script for flag in ("requeue", "qos=long", "constraint=a100")
    )
    assert "--mem" not in script
    assert "SLURM_MEM_PER_CPU" not in (cluster / "job.env").read_text()


@pytest.mark.parametrize("name", ["SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT"])
def test_sbatch_keeps_what_it_needs_to_reach_the_cluster(name, cluster, monkeypatch):
    monkeypatch.setenv(name, "ours")
    slurm.submit(entries(), site())
    assert f"{name}=ours" in (cluster / "job.env").read_text().splitlines()


@pytest.mark.parametrize("options", [{"gpus": 1}, {"options": {"gres": "gpu:a100:1"}}])
def test_gpu_jobs_on_a_cpu_build_are_refused(options, cluster, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", None)
    with pytest.raises(UserError, match="CPU build"):
        slurm.submit(entries(), site(**options))
    assert not (cluster / "job.sh").exists()


def test_a_failed_squeue_and_a_record_that_shows_late_fail_nothing(cluster):
    (entry,) = entries()
    updates = slurm.execute([entry], site())
    assert next(updates) == {}
    (cluster / "fail").touch()
    assert next(updates) == {}
    local.attempt(entry, "cpu")
    assert list(updates) == [{entry: ""}]


def test_a_cap_on_the_queue_sends_runs_in_turn_and_a_lost_job_is_named(cluster):
    ended = [
        cause
        for update in slurm.execute(entries(3), site(max_queued=2))
        for cause in update.values()
    ]
    assert len((cluster / "calls").read_text().split()) == 2
    assert ["left no record" in cause for cause in ended] == [True] * 3


def test_a_progress_file_that_windows_holds_open_fails_no_run(monkeypatch):
    def held(path, *_, **options):
        if path.name == "progress.json":
            raise PermissionError
        write_json(path, *_, **options)

    monkeypatch.setattr("clrepro.runs.store.write_json", held)
    assert local.attempt(entries()[0], "cpu") == ""
