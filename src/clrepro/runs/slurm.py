"""Execute runs as Slurm job arrays, with submitit."""

import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import submitit
from submitit.core.utils import FailedJobError
from submitit.helpers import Checkpointable

from clrepro.errors import UserError
from clrepro.files import write_bytes
from clrepro.paths import store_root
from clrepro.runs.store import Entry
from clrepro.runs.worker import Outcome, attempt
from clrepro.settings.params import Execution

ARRAY_SIZE = 1000  # Slurm's default limit
REQUEUES = 100  # after a time limit; each goes on from the run's last checkpoint
POLL_SECONDS = 10


class ResumingRun(Checkpointable):
    """submitit requeues this with the same arguments when the job times out or is preempted."""

    def __call__(self, entry: Entry, device: str) -> None:
        if (outcome := attempt(entry, device)).state == "failed":
            raise RuntimeError(outcome.cause)


def submit(entries: Sequence[Entry], execution: Execution) -> dict[Entry, str]:
    """Submit the runs that are not in the queue already, and return their job ids."""
    if not shutil.which("sbatch"):
        raise UserError("sbatch is not on the PATH. Use a login node, or set executor: local.")
    options, queued = execution.slurm, _queued()
    executor = submitit.SlurmExecutor(_logs(), max_num_timeout=REQUEUES)
    executor.update_parameters(
        job_name="clrepro",
        partition=options.partition,
        account=options.account,
        time=options.minutes,
        gpus_per_node=options.gpus or None,
        mem=f"{round(options.memory_gb * 1024)}M",
        cpus_per_task=1,
        array_parallelism=options.parallel,
        signal_delay_s=30,
    )
    new = [entry for entry in entries if _job_of(entry) not in queued]
    for start in range(0, len(new), ARRAY_SIZE):
        part = new[start : start + ARRAY_SIZE]
        try:
            jobs = executor.map_array(ResumingRun(), part, [execution.device] * len(part))
        except FailedJobError as error:
            raise UserError(
                f"{str(error).strip()}\nCheck execution.slurm in params.yaml."
            ) from None
        for entry, job in zip(part, jobs, strict=True):
            write_bytes(_job_file(entry), job.job_id.encode())
    return {entry: _job_of(entry) for entry in new}


def execute(entries: Sequence[Entry], execution: Execution) -> Iterator[dict[Entry, Outcome]]:
    """Yield the runs that have just ended. If this is interrupted, the jobs go on."""
    submit(entries, execution)
    jobs = {entry: _job_of(entry) for entry in entries}
    while jobs:
        time.sleep(POLL_SECONDS)
        queued = _queued()
        ended = [entry for entry, job in jobs.items() if job not in queued]
        yield {entry: _outcome(entry, jobs.pop(entry)) for entry in ended}


def _queued() -> set[str]:
    """Ask squeue. submitit asks sacct, which needs a cluster with accounting."""
    command = ["squeue", "--me", "--name=clrepro", "--array", "--noheader", "--format=%i"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise UserError(f"squeue failed: {done.stderr.strip()}. Any jobs go on; try again later.")
    return set(done.stdout.split())


def _outcome(entry: Entry, job: str) -> Outcome:
    if entry.record():
        return Outcome("done")
    return Outcome("failed", f"Slurm job {job} left no record. See {_logs() / job}_0_log.err")


def _job_of(entry: Entry) -> str:
    return _job_file(entry).read_text() if _job_file(entry).exists() else ""


def _job_file(entry: Entry) -> Path:
    return entry.folder / "slurm-job"


def _logs() -> Path:
    return store_root() / "slurm"
