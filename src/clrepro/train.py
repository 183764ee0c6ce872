"""The one training loop. It owns the stream, evaluation and the moments to checkpoint."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from clrepro.data.samples import Batch, Source, Union, concatenate
from clrepro.data.stream import Stream
from clrepro.methods.base import Method

# The newest samples from which BatchNorm's statistics may be recomputed.
HELD_WITHOUT_MEMORY = 50  # one task's memory in NCCL's protocol
HELD_WHEN_JOINT = 1000  # twenty tasks' memories


@dataclass
class Progress:
    """All that the loop needs, beside the method's state, to go on after an interruption."""

    lessons: int = 0  # tasks finished; for joint training, epochs
    samples: int = 0
    accuracy: list[list[float]] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=lambda: {"train": 0.0, "evaluate": 0.0})
    diverged: dict[str, int] | None = None  # the task and step, counted from 1


def train(
    method: Method, stream: Stream, progress: Progress, checkpoint: Callable[[], None]
) -> None:
    s = stream.settings
    lessons = s.epochs if method.joint else len(stream)
    for lesson in range(progress.lessons, lessons):
        started = time.perf_counter()
        if method.joint:
            data: Source = Union([stream.train(task) for task in range(len(stream))])
        else:
            data = stream.train(lesson)
        if step := _learn(method, stream, lesson, data):
            progress.diverged = {"task": lesson + 1, "step": step}
        trained = time.perf_counter()
        progress.seconds["train"] += trained - started
        if progress.diverged:
            return

        last = lesson == lessons - 1
        if s.stream != "meta" and (last or not (method.joint or s.evaluate == "final")):
            tasks = len(stream) if last or s.evaluate == "all" else lesson + 1
            progress.accuracy.append([_evaluate(method, stream, task) for task in range(tasks)])
        progress.seconds["evaluate"] += time.perf_counter() - trained
        progress.samples += len(data) * (1 if method.joint else s.epochs)
        progress.lessons += 1
        checkpoint()


def _learn(method: Method, stream: Stream, lesson: int, data: Source) -> int | None:
    """Train on one task. Return the step at which the weights diverged, if they did."""
    s = stream.settings
    # Randomness starts afresh with each task, so a checkpoint needs no generator state.
    with method.starting(lesson):
        method.begin_task(data)
        step = 0
        allowed = HELD_WHEN_JOINT if method.joint else HELD_WITHOUT_MEMORY
        recent: deque[Batch] = deque(maxlen=allowed // s.batch_size + 2)
        for epoch in range(1 if method.joint else s.epochs):
            for batch in data.batches(s.batch_size, stream.order(lesson, epoch)):
                method.observe(batch)
                recent.append(batch)
                step += 1
                if _diverged(method):
                    return step
        if s.statistics == "recomputed":  # first, so that stored logits see the new statistics
            method.model.recompute_statistics(method.held(concatenate(recent)[-allowed:]))
        method.end_task(data)
    return step if _diverged(method) else None


def _diverged(method: Method) -> bool:
    return not all(math.isfinite(v.dot(v)) for v in method.model.vectors().values())


def _evaluate(method: Method, stream: Stream, task: int) -> float:
    with method.model.temporarily(method.weights_for(task)):
        return method.model.accuracy(stream.test(task))
