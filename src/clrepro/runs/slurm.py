"""Execute runs as Slurm job arrays, with submitit."""

import os
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import submitit
import torch
from submitit.core.utils import FailedJobError
from submitit.helpers import Checkpointable, clean_env

from clrepro.errors import UserError
from clrepro.files import write_bytes
from clrepro.paths import store_root
from clrepro.runs.local import attempt
from clrepro.runs.params import Execution
from clrepro.runs.store import Entry

ARRAY_SIZE = 1000  # Slurm's default limit
REQUEUES = 100  # after a time limit; each goes on from the run's last checkpoint
POLL_SECONDS = 10
SQUEUE_TRIES = 30
POLLS_FOR_A_RECORD = 8  # NFS may hide a new file for a minute
REACHING_THE_CLUSTER = {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT"}


class ResumingRun(Checkpointable):
    """submitit requeues this with the same arguments when the job times out or is preempted."""

    def __call__(self, entry: Entry, device: str) -> None:
        if cause := attempt(entry, device):
            raise RuntimeError(cause)


def submit(entries: Sequence[Entry], execution: Execution) -> dict[Entry, str]:
    """Submit the runs that are not in the queue already, as far as it has room. Gives their ids."""
    site, device = execution.slurm, execution.device
    if not shutil.which("sbatch"):
        raise UserError("sbatch is not on the PATH. Use a login node, or set executor: local.")
    if site.gpus or "gpu" in str(site.options.get("gres")):
        if not (torch.version.cuda or torch.version.hip):
            raise UserError(
                "the jobs ask for a GPU, but this PyTorch is a CPU build. Delete .venv and run "
                "make, which installs the CUDA build; or see Slurm in docs/scaling.md."
            )
        device = "cuda" if device == "auto" else device  # fail, rather than train on the CPU
    executor = submitit.SlurmExecutor(_logs(), max_num_timeout=REQUEUES)
    executor.update_parameters(
        job_name="clrepro",
        partition=site.partition,
        account=site.account,
        time=site.minutes,
        gpus_per_node=site.gpus or None,
        mem=site.memory_gb and f"{round(site.memory_gb * 1024)}M",
        cpus_per_task=1,
        array_parallelism=site.parallel,
        signal_delay_s=30,
        additional_parameters={"requeue": True} | site.options,
    )
    queued = _queued()
    new = [entry for entry in entries if _job_of(entry) not in queued]
    new = new[: max(0, site.max_queued - len(queued))] if site.max_queued else new
    kept = {name: os.environ[name] for name in REACHING_THE_CLUSTER & os.environ.keys()}
    for start in range(0, len(new), ARRAY_SIZE):
        part = new[start : start + ARRAY_SIZE]
        try:
            with clean_env():  # inside an allocation, its SLURM_* would shape the jobs
                os.environ.update(kept)
                jobs = executor.map_array(ResumingRun(), part, [device] * len(part))
        except FailedJobError as error:
            cause = str(error).strip()
            raise UserError(f"{cause}\nCheck execution.slurm in params.yaml.") from None
        for entry, job in zip(part, jobs, strict=True):
            write_bytes(entry.folder / "slurm-job", job.job_id.encode())
    return {entry: _job_of(entry) for entry in new}


def execute(entries: Sequence[Entry], execution: Execution) -> Iterator[dict[Entry, str]]:
    """Yield the runs that have just ended. If this is interrupted, the jobs go on."""
    waiting, jobs, polls = list(entries), dict[Entry, str](), Counter[Entry]()
    while waiting or jobs:
        if waiting:
            sent, queued = submit(waiting, execution), _queued()
            jobs |= sent | {entry: _job_of(entry) for entry in waiting if _job_of(entry) in queued}
            waiting = [entry for entry in waiting if entry not in jobs and not entry.record()]
        time.sleep(POLL_SECONDS)
        queued, ended = _queued(), {}
        for entry, job in [pair for pair in jobs.items() if pair[1] not in queued]:
            polls[entry] += 1
            os.listdir(entry.folder)  # noqa: PTH208 (opening a folder has NFS look at it afresh)
            if (record := entry.record()) or polls[entry] > POLLS_FOR_A_RECORD:
                log = f"{_logs() / jobs.pop(entry)}_0_log.err"
                ended[entry] = "" if record else f"Slurm job {job} left no record. See {log}"
        yield ended


def _queued() -> set[str]:
    """Ask squeue. submitit asks sacct, which needs a cluster with accounting."""
    command = ["squeue", "--me", "--name=clrepro", "--array", "--noheader", "--format=%i"]
    for _ in range(SQUEUE_TRIES):  # a busy controller times out now and then
        if not (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            return set(done.stdout.split())
        time.sleep(POLL_SECONDS)
    raise UserError(f"squeue failed: {done.stderr.strip()}. Any jobs go on; try again later.")


def _job_of(entry: Entry) -> str:
    file = entry.folder / "slurm-job"
    return file.read_text() if file.exists() else ""


def _logs() -> Path:
    return store_root() / "slurm"
