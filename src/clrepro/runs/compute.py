"""Compute one run: build its parts, train from the last checkpoint, and store the record."""

import io
import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from clrepro import plugins
from clrepro.data.arrays import Arrays
from clrepro.data.benchmarks import BENCHMARKS
from clrepro.data.pretrained import resnet18_weights
from clrepro.data.stream import Stream
from clrepro.errors import UserError
from clrepro.files import write_bytes
from clrepro.fingerprint import note_imports
from clrepro.methods import BUILT_IN, method_class
from clrepro.methods.base import Method
from clrepro.methods.context import Context
from clrepro.methods.state import restore, state_of, stored
from clrepro.models.fast.graphs import Graphs
from clrepro.records import FORMAT, Record, TooNew
from clrepro.runs.devices import (
    hardware,
    off_default_stream,
    pick_device,
    repeatable,
    safe_kernels,
    wants_graphs,
)
from clrepro.runs.identity import origin
from clrepro.runs.spec import RunSpec
from clrepro.runs.store import Entry
from clrepro.train import Progress, train

CPU = torch.device("cpu")
note_imports()


def compute(entry: Entry, device: str = "auto", slot: int = 0, wait: bool = True) -> None:
    """Without `wait`, raises `filelock.Timeout` if another process is on this run."""
    with entry.lock().acquire(timeout=-1 if wait else 0):
        if entry.upstream:
            compute(entry.upstream, device, slot)
        if not entry.record():
            entry.clear_leftovers()
            chosen = pick_device(device, slot)
            with repeatable(), off_default_stream(chosen), plugins.pinned():
                entry.finish(_train(entry, chosen))


def build_method(spec: RunSpec, device: torch.device = CPU, **extras: Any) -> Method:
    """`extras` are fields of `Context`."""
    settings = spec.typed_settings()
    common = settings.for_the_loop()
    outputs, head_size = BENCHMARKS[spec.benchmark].outputs(common, spec.facts)
    context = Context(common, spec.facts.shape, outputs, head_size, spec.seed, device, **extras)
    return method_class(spec.method)(settings, context)


def build_stream(spec: RunSpec, data: Path, device: torch.device = CPU) -> Stream:
    settings = spec.typed_settings().for_the_loop()
    return Stream(BENCHMARKS[spec.benchmark], Arrays.open(data), settings, spec.seed, device)


@contextmanager
def fast_kernels(method: Method) -> Iterator[None]:
    """Graphs only for our methods on our ResNets: a replay skips all Python, a user's too."""
    model, ours = method.model, type(method).__module__.startswith("clrepro.methods.")
    suited = model.theta.is_cuda and ours and method.settings.model in ("resnet", "pretrained")
    model.use_graphs(Graphs() if suited and wants_graphs() else None)
    try:
        with safe_kernels(model.network.parameters()):
            yield
    finally:
        if model.graphs:  # now: one that dies later frees cuBLAS memory that others then use
            model.graphs.captured.clear()
            torch.cuda.empty_cache()
        model.use_graphs(None)


def read_checkpoint(path: Path, device: torch.device = CPU) -> dict[str, Any]:
    try:
        content = torch.load(path, map_location=device, weights_only=True)
        too_new = content["format"] > FORMAT
    except (OSError, RuntimeError, EOFError, LookupError, TypeError, pickle.UnpicklingError) as e:
        cause = type(e).__name__
        raise UserError(f"{path} is not a readable checkpoint ({cause}). Run it again.") from None
    if too_new:
        raise TooNew(path, content["format"])
    return content


def _train(entry: Entry, device: torch.device) -> Record:
    spec, made_by = entry.spec, origin(entry.spec.method, entry.spec.settings["model"])
    if made_by["code"] != entry.code:
        raise UserError(
            "its code was edited after the runs had begun. Start them again; in a notebook, after "
            "an edit in src/, restart the kernel."
        )
    stream, extras = build_stream(spec, entry.data, device), dict[str, Any]()
    progress, upstream = Progress(), entry.upstream and entry.upstream.record()
    if upstream and upstream["diverged"]:
        progress.diverged = {"during": upstream["method"]} | upstream["diverged"]
    elif entry.upstream and entry.upstream.keeps_checkpoint:
        extras["upstream"] = read_checkpoint(entry.upstream.checkpoint_file, device)["state"]
    else:
        extras["upstream"] = upstream
    if stream.settings.stream == "meta":
        extras["meta_task"] = stream.train
    if stream.settings.model == "pretrained":
        extras["pretrained"] = resnet18_weights()
    method = build_method(spec, device, **extras)
    if entry.has_checkpoint():
        saved = read_checkpoint(entry.checkpoint_file, device)
        method, progress = restore(method, saved["state"]), Progress(**saved["progress"])

    def checkpoint(done: float) -> None:
        state, buffer = state_of(method), io.BytesIO()
        content = {"format": FORMAT, "run": vars(spec), "progress": asdict(progress)}
        torch.save(content | {"state": state}, buffer)
        if spec.method not in BUILT_IN:  # refuse now what would not resume, or fit in a record
            restore(build_method(spec, device, **extras), state)
            _plain_traces(method)
        write_bytes(entry.checkpoint_file, buffer.getvalue())
        entry.note_progress(done, sum(progress.seconds.values()))

    if not progress.diverged:
        with fast_kernels(method):
            train(method, stream, progress, checkpoint)
    where = {"device": device.type, "hardware": hardware(device)}
    digests = {"data": entry.data_digest, "stream": stream.digest()}
    return _record(spec, method, progress) | {"provenance": made_by | where | digests}


def _record(spec: RunSpec, method: Method, progress: Progress) -> Record:
    values, size = stored(method, private=spec.method not in BUILT_IN)
    passes = {way: count / max(1, progress.samples) for way, count in method.model.passes.items()}
    return {
        "format": FORMAT,
        **vars(spec),
        "status": "diverged" if progress.diverged else "ok",
        "diverged": progress.diverged,
        "accuracy": progress.accuracy,
        "seconds": {phase: round(seconds, 3) for phase, seconds in progress.seconds.items()},
        "traces": _plain_traces(method),
        "cost": {
            "trainable": sum(vector.numel() for vector in method.model.vectors().values()),
            "stored": values,
            "stored_bytes": size,
            "passes": {way: round(count, 3) for way, count in passes.items()},
        },
    }


def _plain_traces(method: Method) -> dict[str, Any]:
    """JSON has no tensors, nor the infinity or NaN that a diverging run may have traced."""
    plain = {}
    for name, trace in method.traces.items():
        try:
            text = json.dumps(trace, default=lambda array: array.tolist())
        except AttributeError, TypeError, ValueError:
            raise UserError(
                f"{method.title}'s traces['{name}'] cannot go into a record. Trace numbers, text, "
                "tensors or arrays."
            ) from None
        plain[str(name)] = json.loads(text, parse_constant=lambda _: None)
    return plain
