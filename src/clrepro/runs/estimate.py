"""`clrepro plan`: the runs that are left, and how long they take here, from a few real steps."""

import math
import time
from collections.abc import Callable, Collection
from functools import cache

import torch
from tabulate import tabulate
from tqdm import tqdm

from clrepro.data.benchmarks import BENCHMARKS
from clrepro.data.samples import Samples
from clrepro.data.transforms import Permutation, Transform
from clrepro.methods.replay import Episodic
from clrepro.runs import local
from clrepro.runs.compute import build_method
from clrepro.runs.devices import hardware, pick_device, repeatable, safe_kernels
from clrepro.runs.experiments import Plan
from clrepro.runs.spec import RunSpec
from clrepro.runs.store import Store

SECONDS = 0.1  # spent on each timing, at least


def overview(
    plan: Plan,
    store: Store,
    device: str | None = None,
    short: Collection[tuple[str, str, str]] = (),
    enough: int = 0,
) -> str:
    """A run is done if results/ or the store has it. The `short` cells need `enough` seeds first."""
    execution = plan.params.execution.model_copy(update={"device": device} if device else {})
    target, published = pick_device(execution.device), plan.published()
    rows, first, everything = [], [], dict[RunSpec, float]()

    def share_left(spec: RunSpec) -> float:
        return 1 - store.entry(spec).progress()[0] if store.has_data_for(spec) else 1

    for name in tqdm(plan.params.experiments, "timing", leave=False, disable=None):
        runs = plan.runs(name)
        parts = dict.fromkeys(p for spec in runs if spec not in published for p in spec.chain())
        shares = {part: share for part in parts if (share := share_left(part))}
        left = {p: share * seconds_of(p.with_seed(0), target) for p, share in shares.items()}
        done = len({*runs, *parts}) - len(left)
        rows += [[name, done, len(left), duration(sum(left.values()))]] if runs else []
        everything |= left
        for cell in (c for c in plan.cells(name) if (name, c.spec.benchmark, c.label) in short):
            if needed := [run for run in cell.runs()[:enough] if run in left]:
                label = " ".join([cell.label, *(f"{k}={v}" for k, v in cell.sweep.items())])
                first.append(
                    (sum(map(left.__getitem__, needed)), cell.spec.benchmark, label, len(needed))
                )
    total, workers = sum(everything.values()), local.workers(execution)
    rows.append(["all, shared runs once", None, len(everything), duration(total)])
    wall = max(total / workers, max(everything.values(), default=0))
    lines = [
        tabulate(rows, ["Experiment", "Done", "Left", "One worker"], "github"),
        f"\nProfile {plan.params.profile}: about {duration(wall)} of training with {workers} "
        f"workers, measured on {hardware(target)}. Meta-training counts as runs.",
    ]
    if first:
        cheapest = [[*names, duration(seconds)] for seconds, *names in sorted({*first})]
        table = tabulate(cheapest, ["Benchmark", "Method", "Runs", "One worker"], "github")
        lines.insert(0, f'First, for the claims that have "too few runs":\n\n{table}\n')
    if published and not plan.params.reuse:
        lines.append("Runs in results/ count as done. `reuse: true` has the pipeline do so too.")
    if plan.params.retune:
        lines.append("The searches under `retune` come on top: their runs depend on their scores.")
    return "\n".join(lines)


@cache
def seconds_of(spec: RunSpec, device: torch.device) -> float:
    """Time the method itself on random images, halfway along its stream, with its memory filled."""
    s = spec.typed_settings().for_the_loop()
    train, test = BENCHMARKS[spec.benchmark].samples(s, spec.facts)

    def data(task: int, size: int) -> Samples:
        side, rows = spec.facts.shape[-1], torch.arange(size, device=device)
        images = torch.randint(256, (size, *spec.facts.shape), dtype=torch.uint8, device=device)
        order = Permutation(torch.arange(side**2).numpy(), device)
        permuted = BENCHMARKS[spec.benchmark].family.endswith("perm")
        return Samples(images, rows, rows % 2, task, order if permuted else Transform())

    with repeatable(), torch.random.fork_rng([]):
        few = min(train, 2 * s.batch_size)
        method = build_method(spec, device, meta_task=lambda task: data(task, few))
        with safe_kernels(method.model.network.parameters()):
            for task in range(s.tasks // 2 + 1):
                method.task = task
                if isinstance(method, Episodic):
                    held = data(task, min(train, method.memory.capacity + 2))
                    method.begin_task(held)
                    for memory in (method.memory, *[getattr(method, "semantic", None)]):
                        if memory:
                            memory.add(next(held.batches(len(held))), method.rng)
            start, small = method.model.snapshot(), data(method.task, few)
            if not isinstance(method, Episodic):
                method.task = min(method.task, 1)
                ends = _timed(lambda: method.begin_task(small)) + _timed(
                    lambda: method.end_task(small)
                )
            else:
                ends = 0  # their hooks cost little beside a task's steps

            def step() -> None:
                method.observe(next(small.batches(s.batch_size)))
                method.model.restore(start)

            per_task = _timed(step) * s.epochs * math.ceil(train / s.batch_size)
            scored = data(0, min(test, 50 if s.model != "mlp" else 1000))
            evaluation = _timed(lambda: method.model.accuracy(scored)) * test / len(scored)
    rows = {"seen": (s.tasks + 1) / 2, "all": s.tasks, "final": 1}[
        "final" if method.joint else s.evaluate
    ]
    return s.tasks * (per_task + ends * train / few + evaluation * rows * (s.stream != "meta"))


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _timed(action: Callable[[], object]) -> float:
    """The median of a few calls, or one call if that is slow."""
    times: list[float] = []
    while (
        sum(times) < 10 * SECONDS and (sum(times) < SECONDS or len(times) < 3) and len(times) < 20
    ):
        started = time.perf_counter()
        action()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return sorted(times)[(len(times) - 1) // 2]
