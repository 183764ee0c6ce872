"""Execute runs on this machine's cores, with joblib's worker processes."""

import os
import re
import signal
import threading
import time
import traceback
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress

import joblib
import psutil
from filelock import Timeout
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from clrepro.errors import UserError
from clrepro.runs.compute import compute
from clrepro.runs.devices import gpu_count
from clrepro.runs.params import Execution
from clrepro.runs.store import Entry

BUSY = "another process is on it"
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
WORKERS_PER_GPU = 4  # each holds its own copy of the dataset on the device


def workers(execution: Execution) -> int:
    gpus = 0 if execution.device == "cpu" else gpu_count()
    gpus = min(gpus, 1) if ":" in execution.device else gpus
    return execution.jobs or min(joblib.cpu_count(), WORKERS_PER_GPU * gpus or joblib.cpu_count())


def attempt(entry: Entry, device: str, slot: int = 0, wait: bool = True) -> str:
    """The cause of a failure, if any. Never raises, so that one crash leaves the others going."""
    try:
        compute(entry, device, slot, wait)
    except Timeout:
        return BUSY
    except UserError as error:
        return str(error)
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            return f"{error}. Put that right, or set CLREPRO_RUNS to another folder."
        if isinstance(error, MemoryError) or re.search("allocate memory|out of memory", str(error)):
            return "it ran out of memory. Lower jobs, or the size of the network or its batches."
        return traceback.format_exc()
    return ""


def execute(entries: Sequence[Entry], jobs: int, device: str) -> Iterator[dict[Entry, str]]:
    """Yield the runs that have just ended, about once a second.

    Each worker is a pool of its own. In a shared pool, one killed worker fails every run.
    """
    # loky replaces a worker whose memory has grown, which is harmless, and says so.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    queue = deque((entry, False) for entry in entries)
    pools = [_pool() for _ in range(min(jobs, len(entries)))]
    idle = list(range(len(pools)))
    running: dict[Future[str], tuple[Entry, int]] = {}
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
                    cause = future.result()
                except BrokenProcessPool:
                    cause = "its process was killed, perhaps for lack of memory."
                    pools[slot] = _pool()
                if cause == BUSY:  # do the rest, then wait for it
                    queue.append((entry, True))
                else:
                    ended[entry] = cause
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
