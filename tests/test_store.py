"""Runs repeat exactly, resume exactly, and survive damage."""

import errno
import os

import pytest
import torch
from helpers import EVERY_KIND, outcome, same_state, tiny

from clrepro import UserError, load_checkpoint
from clrepro.data.prepare import prepare
from clrepro.methods.base import Method
from clrepro.records import read_record
from clrepro.runs import compute
from clrepro.runs.execute import RunsFailed, sweep
from clrepro.runs.params import Execution
from clrepro.runs.store import Store


def run(*specs, **execution):
    records = sweep(specs, Store(), Execution(device="cpu", **execution), in_process=not execution)
    return list(records.values())


@pytest.mark.parametrize("spec", EVERY_KIND, ids=str)
def test_a_run_stopped_in_task_3_goes_on_there_and_ends_the_same(spec, new_store, monkeypatch):
    run(spec)
    unbroken, weights = outcome(spec)
    new_store()
    run(*spec.chain()[:-1])
    starting, started = Method.starting, []

    def interrupt_once(self, task):
        started.append(task)
        if started == [0, 1, 2]:
            raise KeyboardInterrupt
        return starting(self, task)

    monkeypatch.setattr(Method, "starting", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        run(spec)
    run(spec)
    assert started[:4] == [0, 1, 2, 2]
    assert outcome(spec)[0] == unbroken
    assert same_state(outcome(spec)[1], weights)


def test_a_seed_fixes_every_method_alone_or_in_a_parallel_sweep(new_store):
    run(*EVERY_KIND)
    alone = [outcome(spec) for spec in EVERY_KIND]
    new_store()
    run(*EVERY_KIND[::-1], jobs=2)
    for spec, (record, weights) in zip(EVERY_KIND, alone, strict=True):
        assert outcome(spec)[0] == record
        assert same_state(outcome(spec)[1], weights)
        if record["accuracy"]:
            assert run(spec.with_seed(1))[0]["accuracy"] != record["accuracy"]


def test_a_run_leaves_the_callers_generator_alone():
    state = torch.get_rng_state()
    run(tiny("ctn"))
    assert torch.equal(torch.get_rng_state(), state)


def test_a_stored_run_is_not_trained_again(monkeypatch):
    first = run(tiny("er"))
    monkeypatch.setattr(compute, "train", None)
    assert run(tiny("er")) == first


def test_runs_share_a_meta_model(store_root):
    run(tiny("hm"), tiny("hm", tasks=2), tiny("hm", stream="tuning", evaluate="final"))
    assert len(list(store_root.glob("runs/*hm-meta*"))) == 1


def flip_a_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [flip_a_bit, lambda content: content[:100], lambda _: b""])
@pytest.mark.parametrize("name", ["record.json", "checkpoint.pt"])
def test_a_damaged_entry_is_named_and_computed_again(name, damage, caplog):
    spec = tiny("er")
    run(spec)
    (record, weights), file = outcome(spec), Store().entry(spec).folder / name
    file.write_bytes(damage(file.read_bytes()))
    run(spec)
    assert f"{file} is damaged" in caplog.text
    assert outcome(spec)[0] == record
    assert same_state(outcome(spec)[1], weights)


def test_a_damaged_dataset_is_named_and_converted_again(tmp_path, caplog):
    info, file = prepare("mnist", "demo", tmp_path / "m"), tmp_path / "m" / "train_images.npy"
    intact = file.read_bytes()
    file.write_bytes(flip_a_bit(intact))
    assert prepare("mnist", "demo", tmp_path / "m") == info
    assert file.read_bytes() == intact
    assert f"{tmp_path / 'm'} is damaged" in caplog.text


@pytest.mark.parametrize("writes_that_fit", [0, 4, 5, 6])
def test_a_full_disk_loses_at_most_one_task(writes_that_fit, new_store, monkeypatch):
    spec = tiny("gem")  # writes a checkpoint and its progress after each task, then its record
    run(spec)
    unbroken, root, writes = outcome(spec)[0], new_store(), []

    def fsync(_):
        writes.append(1)
        if len(writes) > writes_that_fit:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr(os, "fsync", fsync)
        with pytest.raises(RunsFailed, match=r"cannot write .*(checkpoint.pt|\.json) .No space"):
            run(spec)
    assert not list(root.rglob("*.partial"))
    starting, started = Method.starting, []
    monkeypatch.setattr(
        Method, "starting", lambda s, task: started.append(task) or starting(s, task)
    )
    run(spec)
    assert started == [0, 1, 2][(writes_that_fit + 1) // 2 :]
    assert outcome(spec)[0] == unbroken


def test_a_crash_in_one_run_is_reported_after_the_others_finish(monkeypatch):
    monkeypatch.setattr("clrepro.methods.agem.project", None)
    with pytest.raises(RunsFailed, match=r"(?s)pmnist agem seed 0 failed.*TypeError") as failure:
        run(tiny("agem"), tiny("er"))
    assert list(failure.value.records) == [tiny("er")]


def test_a_checkpoint_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"format": 1, "run": Trap()}, tmp_path / "trap.pt")
    with pytest.raises(UserError, match="not a readable checkpoint"):
        load_checkpoint(tmp_path / "trap.pt")
    assert not (tmp_path / "ran").exists()


def test_newer_formats_ask_for_an_upgrade(tmp_path):
    torch.save({"format": 2}, tmp_path / "new.pt")
    (tmp_path / "new.json").write_text('{"format": 2}')
    for read, name in ((load_checkpoint, "new.pt"), (read_record, "new.json")):
        with pytest.raises(UserError, match="Upgrade clrepro"):
            read(tmp_path / name)
