"""Execute runs on this machine's cores, with joblib's worker processes."""

import os
import shutil
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress

import joblib
import psutil
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from clrepro.runs.store import Entry
from clrepro.runs.worker import Outcome, attempt
from clrepro.settings.params import Execution

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
WORKERS_PER_GPU = 4  # each holds its own copy of the dataset on the device


def workers(execution: Execution) -> int:
    if execution.jobs:
        return execution.jobs
    if execution.device != "cpu" and shutil.which("nvidia-smi"):  # else spare the import
        import torch

        gpus = torch.cuda.device_count()
        if gpus := min(gpus, 1) if ":" in execution.device else gpus:
            return min(joblib.cpu_count(), WORKERS_PER_GPU * gpus)
    return joblib.cpu_count()


def execute(entries: Sequence[Entry], jobs: int, device: str) -> Iterator[dict[Entry, Outcome]]:
    """Yield the runs that have just ended, about once a second.

    Each worker is a pool of its own. In a shared pool, one killed worker fails every run.
    """
    # loky replaces a worker whose memory has grown, which is harmless, and says so.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    queue = deque((entry, False) for entry in entries)
    pools = [_pool() for _ in range(min(jobs, len(entries)))]
    idle = list(range(len(pools)))
    running: dict[Future[Outcome], tuple[Entry, int]] = {}
    try:
        while queue or running:
            while queue and idle:
                (entry, patient), slot = queue.popleft(), idle.pop(0)
                running[pools[slot].submit(attempt, entry, device, slot, patient)] = entry, slot
            ended = {}
            for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                entry, slot = running.pop(future)
                idle.append(slot)
                try:
                    outcome = future.result()
                except BrokenProcessPool:
                    outcome = Outcome(
                        "failed", "its process was killed, perhaps for lack of memory."
                    )
                    pools[slot] = _pool()
                if outcome.state == "busy":  # another process has it: do the rest, then wait
                    queue.append((entry, True))
                else:
                    ended[entry] = outcome
            yield ended
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(),), env=ONE_THREAD)


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed outright."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
