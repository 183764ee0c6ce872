"""The one training loop. It owns the stream, evaluation and the moments to checkpoint."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import fmean

import torch

from clrepro.data.samples import Batch, Source, Union, concatenate
from clrepro.data.stream import Stream
from clrepro.methods.base import Method

# The newest samples from which BatchNorm's statistics may be recomputed.
HELD_WITHOUT_MEMORY = 50  # one task's memory in NCCL's protocol
HELD_WHEN_JOINT = 1000  # twenty tasks' memories
STEPS_BETWEEN_WAITS = 100  # on a GPU, where reading a number waits for all queued work


@dataclass
class Progress:
    """All that the loop needs, beside the method's state, to go on after an interruption."""

    lessons: int = 0  # tasks finished; for joint training, epochs
    samples: int = 0
    accuracy: list[list[float]] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=lambda: {"train": 0.0, "evaluate": 0.0})
    diverged: dict[str, int] | None = None  # the task and step, counted from 1

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        """Adds the block's time to a phase, less that of any block inside."""
        started = time.perf_counter() - sum(self.seconds.values())
        yield
        self.seconds[phase] += time.perf_counter() - sum(self.seconds.values()) - started


def train(
    method: Method, stream: Stream, progress: Progress, checkpoint: Callable[[float], None]
) -> None:
    """`checkpoint` is told the fraction of the run that is done."""
    s = stream.settings
    lessons = s.epochs if method.joint else len(stream)
    for lesson in range(progress.lessons, lessons):
        # Randomness starts afresh with each task, so a checkpoint needs no generator state.
        with progress.timing("train"), method.starting(lesson):
            if method.joint:
                data: Source = Union([stream.train(task) for task in range(len(stream))])
            else:
                data = stream.train(lesson)
            if step := _learn(method, stream, data, progress):
                progress.diverged = {"task": lesson + 1, "step": step}
        if progress.diverged:
            return
        last = lesson == lessons - 1
        if s.stream != "meta" and (last or not (method.joint or s.evaluate == "final")):
            with progress.timing("evaluate"):
                progress.accuracy.append(_evaluate(method, stream, last or s.evaluate == "all"))
        progress.samples += len(data) * (1 if method.joint else s.epochs)
        progress.lessons += 1
        checkpoint(progress.lessons / lessons)


def _learn(method: Method, stream: Stream, data: Source, progress: Progress) -> int | None:
    """Train on one task. Return the step at which the weights diverged, if they did."""
    s, watch = stream.settings, _Watch(method)
    recent: deque[Batch] = deque(maxlen=_allowed(method) // s.batch_size + 2)
    method.begin_task(data)
    for epoch in range(1 if method.joint else s.epochs):
        for batch in data.batches(s.batch_size, stream.order(method.task, epoch)):
            method.observe(batch)
            method.weight_average.add()
            recent.append(batch)
            if step := watch.after_step():
                return step
            if s.evaluate_every and watch.steps % s.evaluate_every == 0:
                with progress.timing("evaluate"):
                    _evaluate_midway(method, stream, recent)
    if step := watch.first_failure():
        return step
    _fit_statistics(method, recent)  # first, so that stored logits see the new statistics
    method.end_task(data)
    last = watch.steps
    return last if watch.after_step() or watch.first_failure() else None


def _fit_statistics(method: Method, recent: Iterable[Batch]) -> None:
    s = method.context.settings
    if s.statistics == "recomputed" or s.average is not None:
        held = method.samples_held(concatenate(list(recent))[-_allowed(method) :])
        method.weight_average.fit_statistics(held)
        if s.statistics == "recomputed":
            method.model.recompute_statistics(held)


def _allowed(method: Method) -> int:
    return HELD_WHEN_JOINT if method.joint else HELD_WITHOUT_MEMORY


def _evaluate(method: Method, stream: Stream, every_task: bool = False) -> list[float]:
    s, scores = stream.settings, []
    seen = len(stream) if method.joint else method.task + 1
    classes = seen * s.classes_per_task if s.scenario == "class" else None
    for task in range(len(stream) if every_task else seen):
        with method.model.temporarily(method.weights_for(task)):
            scores.append(method.model.accuracy(stream.test(task), classes))
    return scores


def _evaluate_midway(method: Method, stream: Stream, recent: Iterable[Batch]) -> None:
    """As if the task ended here, and without a trace on training."""
    passes = method.model.passes.copy()
    with method.context.seeded("evaluation"), method.model.keeping_statistics():
        _fit_statistics(method, recent)
        method.traces.setdefault("anytime", []).append(fmean(_evaluate(method, stream)))
    dict.update(method.model.passes, passes)


class _Watch:
    """Notes the weights' size after each step, and reads the notes when that costs little."""

    def __init__(self, method: Method) -> None:
        self.vectors = list(method.model.vectors().values())
        self.patience = len(self.vectors) * (1 if self.vectors[0].is_cpu else STEPS_BETWEEN_WAITS)
        self.steps = 0
        self.sizes: list[torch.Tensor] = []

    def after_step(self) -> int | None:
        self.steps += 1
        self.sizes += [vector.dot(vector) for vector in self.vectors]
        return self.first_failure() if len(self.sizes) >= self.patience else None

    def first_failure(self) -> int | None:
        sizes, self.sizes = self.sizes, []
        for position, size in enumerate(torch.stack(sizes).tolist() if sizes else []):
            if not math.isfinite(size):
                return self.steps - (len(sizes) - 1 - position) // len(self.vectors)
        return None
