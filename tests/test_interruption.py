"""Real processes and real signals."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
from helpers import arguments, tiny, wait_until

from clrepro import run
from clrepro.runs import local
from clrepro.runs.store import Store

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")

SPEC = tiny("er", tasks=30, samples=300, evaluate="final")


def start(seeds="0"):
    command = [sys.executable, "-m", "clrepro", *arguments(SPEC), "--seeds", seeds, "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command += ["--jobs", "1", "--device", "cpu"]
    return subprocess.Popen(command, start_new_session=True, preexec_fn=heed_ctrl_c, **pipes)


def heed_ctrl_c():
    """Tests that a shell runs in the background ignore SIGINT, and children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def records(output):
    return [json.loads(line) for line in output.splitlines()]


def worker_of(process):
    return next(
        c for c in psutil.Process(process.pid).children() if "popen_loky" in " ".join(c.cmdline())
    )


@pytest.mark.parametrize("stop", ["ctrl-c", "kill all", "kill parent"])
def test_the_same_command_goes_on_after_a_signal(stop, new_store):
    process, entry = start(), Store().entry(SPEC)
    wait_until(lambda: entry.progress()[0])
    worker = worker_of(process)
    if stop == "kill parent":
        process.kill()
    else:
        os.killpg(process.pid, signal.SIGINT if stop == "ctrl-c" else signal.SIGKILL)
    _, errors = process.communicate(timeout=120)
    assert process.returncode != 0
    assert "Traceback" not in errors
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    assert entry.has_checkpoint()

    resumed = run("pmnist", "er", device="cpu", **SPEC.settings)[0]
    new_store()
    assert resumed["accuracy"] == run("pmnist", "er", device="cpu", **SPEC.settings)[0]["accuracy"]


def test_a_killed_worker_fails_its_own_run_only():
    process = start("0-1")
    wait_until(lambda: Store().entry(SPEC).progress()[0])
    worker_of(process).kill()
    output, errors = process.communicate(timeout=120)
    assert process.returncode == 1
    assert "pmnist er seed 0 failed: its process was killed" in errors
    assert [record["seed"] for record in records(output)] == [1]


def test_two_processes_on_one_store_train_each_run_once():
    processes = [start("0-2"), start("0-2")]
    first, second = (records(process.communicate(timeout=240)[0]) for process in processes)
    assert len(first) == 3
    assert first == second  # a run trained twice would differ in its times


def test_a_run_that_another_process_holds_waits_until_the_others_are_done():
    held, free = (Store().entry(tiny("single").with_seed(seed)) for seed in (0, 1))
    updates = local.execute([held, free], 1, "cpu")
    with held.lock():
        assert list(next(ended for ended in updates if ended)) == [free]
        assert not held.record()
    assert [list(ended) for ended in updates if ended] == [[held]]
    assert held.record()
