"""Execute runs as Slurm job arrays, with submitit."""

import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence

import submitit
from submitit.core.utils import UncompletedJobError
from submitit.helpers import Checkpointable

from clrepro.errors import UserError
from clrepro.paths import store_root
from clrepro.runs.store import Entry
from clrepro.runs.worker import Outcome, attempt
from clrepro.settings.params import Execution

ARRAY_SIZE = 1000  # Slurm's default limit
REQUEUES = 100  # after a time limit; each goes on from the run's last checkpoint


class ResumingRun(Checkpointable):
    """submitit requeues this with the same arguments when the job times out or is preempted."""

    def __call__(self, entry: Entry, device: str) -> None:
        if (outcome := attempt(entry, device)).state == "failed":
            raise RuntimeError(outcome.cause)


def submit(entries: Sequence[Entry], execution: Execution) -> dict[Entry, submitit.Job[None]]:
    if not shutil.which("sbatch"):
        raise UserError("sbatch is not on the PATH. Use a login node, or set executor: local.")
    options = execution.slurm
    executor = submitit.SlurmExecutor(store_root() / "slurm", max_num_timeout=REQUEUES)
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
    jobs: list[submitit.Job[None]] = []
    try:
        for start in range(0, len(entries), ARRAY_SIZE):
            part = entries[start : start + ARRAY_SIZE]
            jobs += executor.map_array(ResumingRun(), part, [execution.device] * len(part))
    except UncompletedJobError as error:
        raise UserError(f"{str(error).strip()}\nCheck execution.slurm in params.yaml.") from None
    return dict(zip(entries, jobs, strict=True))


def execute(entries: Sequence[Entry], execution: Execution) -> Iterator[dict[Entry, Outcome]]:
    """Yield the runs that have just ended. If interrupted, the jobs go on."""
    jobs = submit(entries, execution)
    while jobs:
        time.sleep(2)
        queued = _queued()
        ended = {entry: job for entry, job in jobs.items() if job.job_id not in queued}
        jobs = {entry: job for entry, job in jobs.items() if entry not in ended}
        yield {entry: _outcome(entry, job) for entry, job in ended.items()}


def _queued() -> set[str]:
    """Ask squeue: submitit asks sacct, which needs accounting and misses killed jobs without it."""
    command = ["squeue", "--me", "--name=clrepro", "--array", "--noheader", "--format=%i"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def _outcome(entry: Entry, job: submitit.Job[None]) -> Outcome:
    if entry.record():
        return Outcome("done")
    return Outcome(
        "failed", f"Slurm job {job.job_id} ended without a record. See {job.paths.stderr}"
    )
