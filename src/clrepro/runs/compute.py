"""Compute one run: build its parts, train from the last checkpoint, and store the record."""

import json
from dataclasses import asdict
from typing import Any

import torch

from clrepro.context import Context
from clrepro.data.arrays import Arrays
from clrepro.data.benchmarks import BENCHMARKS
from clrepro.data.stream import Stream
from clrepro.files import write_json
from clrepro.methods import method_class
from clrepro.methods.base import Method
from clrepro.runs import provenance
from clrepro.runs.checkpoint import read_checkpoint, save_checkpoint
from clrepro.runs.devices import hardware, pick_device, repeatable, safe_kernels
from clrepro.runs.record import FORMAT, Record
from clrepro.runs.spec import RunSpec
from clrepro.runs.store import Entry
from clrepro.train import Progress, train

CPU = torch.device("cpu")


def build_method(spec: RunSpec, device: torch.device = CPU, **extras: Any) -> Method:
    """`extras` are fields of `Context`."""
    benchmark, settings = BENCHMARKS[spec.benchmark], spec.typed_settings()
    head_size = settings.classes_per_task if benchmark.split else None
    outputs = benchmark.outputs(spec.facts)
    context = Context(settings, spec.facts.shape, outputs, head_size, spec.seed, device, **extras)
    return method_class(spec.method)(settings, context)


def compute(entry: Entry, device: str = "auto", slot: int = 0, wait: bool = True) -> Record:
    """Without `wait`, raises `filelock.Timeout` if another process is on this run."""
    with entry.lock().acquire(timeout=-1 if wait else 0):
        upstream = compute(entry.upstream, device, slot) if entry.upstream else None
        if record := entry.record():
            return record
        entry.record_file.unlink(missing_ok=True)
        for leftover in entry.folder.glob(".*.partial"):  # of a process killed while writing
            leftover.unlink()
        with repeatable():
            record = _train(entry, upstream, pick_device(device, slot))
        entry.finish(record)
        return record


def _train(entry: Entry, upstream: Record | None, device: torch.device) -> Record:
    spec, settings = entry.spec, entry.spec.typed_settings()
    stream = Stream(
        BENCHMARKS[spec.benchmark], Arrays.open(entry.data), settings, spec.seed, device
    )
    if upstream and upstream["status"] == "diverged":
        during = {"during": upstream["method"]} | upstream["diverged"]
        return _record(entry, build_method(spec), stream, Progress(diverged=during), device)

    extras: dict[str, Any] = {"upstream": upstream}
    if entry.upstream and entry.upstream.keeps_checkpoint:
        extras["upstream"] = read_checkpoint(entry.upstream.checkpoint_file, device)["state"]
    if settings.stream == "meta":
        extras["meta_task"] = stream.train
    if settings.model == "pretrained":
        from clrepro.data.pretrained import resnet18_weights

        extras["pretrained"] = resnet18_weights()
    method, progress = build_method(spec, device, **extras), Progress()
    if entry.has_checkpoint():
        saved = read_checkpoint(entry.checkpoint_file, device)
        method.load_state_dict(saved["state"])
        progress = Progress(**saved["progress"])

    def checkpoint() -> None:
        content = {"run": vars(spec), "progress": asdict(progress), "state": method.state_dict()}
        save_checkpoint(entry.checkpoint_file, content)
        lessons = settings.epochs if method.joint else settings.tasks
        write_json(entry.progress_file, progress.lessons / lessons)

    with safe_kernels(method.model.network.parameters()):
        train(method, stream, progress, checkpoint)
    return _record(entry, method, stream, progress, device)


def _record(
    entry: Entry, method: Method, stream: Stream, progress: Progress, device: torch.device
) -> Record:
    kept = _tensors(method.own_state())
    passes = {way: count / max(1, progress.samples) for way, count in method.model.passes.items()}
    return {
        "format": FORMAT,
        **vars(entry.spec),
        "status": "diverged" if progress.diverged else "ok",
        "diverged": progress.diverged,
        "accuracy": progress.accuracy,
        "seconds": {phase: round(seconds, 3) for phase, seconds in progress.seconds.items()},
        "traces": _finite(method.traces),
        "cost": {
            "trainable": sum(vector.numel() for vector in method.model.vectors().values()),
            "stored": sum(tensor.numel() for tensor in kept),
            "stored_bytes": sum(tensor.nbytes for tensor in kept),
            "passes": {way: round(count, 3) for way, count in passes.items()},
        },
        "provenance": {
            "commit": provenance.commit(),
            "versions": provenance.versions(),
            "device": device.type,
            "hardware": hardware(device),
            "data": entry.data_digest,
            "stream": stream.digest(),
        },
    }


def _tensors(state: Any) -> list[torch.Tensor]:
    if isinstance(state, dict | list | tuple):
        values = state.values() if isinstance(state, dict) else state
        return [tensor for value in values for tensor in _tensors(value)]
    return [state] if isinstance(state, torch.Tensor) else []


def _finite(traces: Any) -> Any:
    """JSON has no infinity or NaN, which a diverging run may have traced."""
    return json.loads(json.dumps(traces), parse_constant=lambda _: None)
