"""A progress bar over runs, which promises a time only once it has seen each kind of run's pace."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tqdm import tqdm

from clrepro.redraw import redraw_seconds
from clrepro.runs.spec import RunSpec
from clrepro.runs.store import Entry

Progress = dict[RunSpec, tuple[float, float]]  # the fraction done, and its seconds


@contextmanager
def showing_progress(title: str, entries: Sequence[Entry], workers: int) -> Iterator[None]:
    parts = {part.spec: part for entry in entries for part in entry.chain()}
    progress: Progress = dict.fromkeys(parts, (0, 0))
    notebook = "ipykernel" in sys.modules  # which shows standard error as an error
    layout = "{desc}: {percentage:3.0f}% |{bar:20}| {elapsed} gone{postfix}"
    file, stop = sys.stdout if notebook else sys.stderr, threading.Event()

    def redraw() -> None:
        progress.update({s: parts[s].progress() for s, (done, _) in progress.items() if done < 1})
        ended = sum(progress[entry.spec][0] == 1 for entry in entries)
        bar.n = sum(done for done, _ in progress.values())
        bar.set_postfix_str(f"{time_left(progress, workers)}{ended}/{len(entries)} runs")

    def keep_redrawing() -> None:
        while not stop.wait(redraw_seconds()):
            redraw()

    with tqdm(
        desc=title, total=len(parts), bar_format=layout, file=file, leave=not notebook
    ) as bar:
        (thread := threading.Thread(target=keep_redrawing, daemon=True)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            redraw()


def time_left(progress: Progress, workers: int) -> str:
    """Each run is taken to keep the pace of its seed that has come farthest."""
    ranked = sorted(progress.items(), key=lambda item: item[1])
    farthest = {spec.with_seed(0): state for spec, state in ranked}
    if not all(done for done, _ in farthest.values()):
        return ""
    whole = {kind: seconds / done for kind, (done, seconds) in farthest.items()}
    left = [whole[spec.with_seed(0)] * (1 - done) for spec, (done, _) in progress.items()]
    # Later tasks have more to replay and to evaluate, so only a whole run shows its time.
    how = "about" if all(done == 1 for done, _ in farthest.values()) else "at least"
    return f"{how} {tqdm.format_interval(max(sum(left) / workers, *left))} left, "
