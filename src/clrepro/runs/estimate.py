"""`clrepro plan`: the runs that are left, and how long they take here, from a few real steps."""

import math
import time
from collections.abc import Callable, Collection
from functools import cache, partial
from statistics import median_low

import torch
from tabulate import tabulate
from tqdm import tqdm

from clrepro.data.benchmarks import BENCHMARKS
from clrepro.data.samples import Samples
from clrepro.data.transforms import Permutation, Transform
from clrepro.methods.base import Method
from clrepro.methods.memory import Memory
from clrepro.methods.replay import Episodic
from clrepro.models.fast.graphs import PLAIN_CALLS
from clrepro.runs import local
from clrepro.runs.compute import build_method, fast_kernels
from clrepro.runs.devices import hardware, off_default_stream, pick_device, repeatable
from clrepro.runs.experiments import Plan
from clrepro.runs.spec import RunSpec
from clrepro.runs.store import Store

QUICK, SLOW = 0.05, 1.0  # seconds: a timing takes at least the first, and stops after the second


def overview(
    plan: Plan,
    store: Store,
    device: str | None = None,
    short: Collection[tuple[str, str, str]] = (),
    enough: int = 0,
) -> str:
    """A run is done if results/ or the store has it. The `short` cells need `enough` seeds."""
    execution = plan.params.execution.model_copy(update={"device": device} if device else {})
    target, published = pick_device(execution.device), plan.published()
    rows, first, everything = [], set(), dict[RunSpec, float]()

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
            if needed := [left[run] for run in cell.runs()[:enough] if run in left]:
                label = " ".join([cell.label, *(f"{k}={v}" for k, v in cell.sweep.items())])
                first.add((sum(needed), cell.spec.benchmark, label, len(needed)))
    total, workers = sum(everything.values()), local.workers(execution)
    rows.append(["all, shared runs once", None, len(everything), duration(total)])
    wall = max(total / workers, max(everything.values(), default=0))
    lines = [
        tabulate(rows, ["Experiment", "Done", "Left", "One worker"], "github"),
        f"\nProfile {plan.params.profile}: about {duration(wall)} of training with {workers} "
        f"worker{'s' * (workers > 1)}, measured on {hardware(target)}. "
        "Meta-training counts as runs.",
    ]
    if first:
        cheapest = [[*names, duration(seconds)] for seconds, *names in sorted(first)]
        table = tabulate(cheapest, ["Benchmark", "Method", "Runs", "One worker"], "github")
        lines.insert(0, f'First, for the claims that have "too few runs":\n\n{table}\n')
    if published and not plan.params.reuse:
        lines.append("Runs in results/ count as done. `reuse: true` has the pipeline do so too.")
    if plan.params.retune:
        lines.append("The searches under `retune` come on top: their runs depend on their scores.")
    return "\n".join(lines)


@cache
def seconds_of(spec: RunSpec, device: torch.device) -> float:
    """Time the method itself on random images, halfway along its stream."""
    s, benchmark = spec.typed_settings().for_the_loop(), BENCHMARKS[spec.benchmark]
    train, test = benchmark.samples(s, spec.facts)
    pixels = Permutation(torch.arange(spec.facts.shape[-1] ** 2).numpy(), device)
    chunk = 1000 if s.model == "mlp" else 2 * s.batch_size  # enough to outweigh a call's own cost

    def data(task: int, size: int = min(train, chunk)) -> Samples:
        rows = torch.arange(size, device=device)
        images = torch.randint(256, (size, *spec.facts.shape), dtype=torch.uint8, device=device)
        transform = pixels if benchmark.family.endswith("perm") else Transform()
        return Samples(images, rows, rows % 2, task, transform)

    with repeatable(), off_default_stream(device), torch.random.fork_rng([]):
        method = build_method(spec, device, meta_task=data)
        with fast_kernels(method):
            if isinstance(method, Episodic):  # its hooks cost little beside a task's steps
                hooks = 0.0
                for method.task in range(s.tasks // 2 + 1):
                    _remember(method, data(method.task, min(train, method.memory.capacity + 2)))
            else:
                # A hook may have a fixed cost, so it sees a whole task where that is affordable.
                method.task = min(s.tasks - 1, 1)
                few = data(0, min(train, 100_000)) if s.model == "mlp" else data(0)
                calls = (partial(hook, few) for hook in (method.begin_task, method.end_task))
                hooks = sum(map(_timed, calls)) / len(few)
            start, one = method.model.snapshot(), data(method.task, min(train, s.batch_size))
            for _ in range(PLAIN_CALLS + 1 if method.model.graphs else 0):
                method.observe(next(one.batches(s.batch_size)))
            step = _timed(
                lambda: method.observe(next(one.batches(s.batch_size))),
                lambda: method.model.restore(start),
            )
            scored = data(0, min(test, max(chunk, 50)))
            evaluation = _timed(lambda: method.model.accuracy(scored)) * test / len(scored)
    rows = {"seen": (s.tasks + 1) / 2, "all": s.tasks, "final": 1}[s.evaluate]
    rows = 0 if s.stream == "meta" else 1 if method.joint else rows
    steps = s.epochs * math.ceil(train / s.batch_size)
    return s.tasks * (step * steps + hooks * train + evaluation * rows)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _remember(method: Method, held: Samples) -> None:
    """Fill a task's memory without training on it."""
    method.begin_task(held)
    for memory in (value for value in vars(method).values() if isinstance(value, Memory)):
        memory.add(next(held.batches(len(held))), method.rng)


def _timed(action: Callable[[], object], undo: Callable[[], object] = lambda: None) -> float:
    """The median of a few calls, or one call if that is slow."""
    times: list[float] = []
    while len(times) < 20 and sum(times) < (SLOW if len(times) < 3 else QUICK):
        started = time.perf_counter()
        action()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
        undo()
    return median_low(times)
