"""Get the records of many runs: from the store where it has them, else by computing them."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence

from tqdm import tqdm

from clrepro.errors import UserError
from clrepro.runs.record import Record
from clrepro.runs.spec import RunSpec
from clrepro.runs.store import Entry, Store
from clrepro.runs.work import weight
from clrepro.runs.worker import Outcome, attempt
from clrepro.settings.params import Execution

log = logging.getLogger(__name__)


class RunsFailed(UserError):
    """Some runs crashed. The others are in the store, and in `records`."""

    def __init__(self, causes: dict[Entry, str], records: dict[RunSpec, Record]) -> None:
        self.records = records
        lines = [f"{entry.spec} failed: {cause}" for entry, cause in causes.items()]
        summary = f"{len(causes)} run(s) failed. The others are saved; the same command retries."
        super().__init__("\n".join([summary, *lines]))


def missing(wanted: Iterable[Entry]) -> list[Entry]:
    """The runs still to do. Fetches all that they need, so that bad data fails before training."""
    entries = [entry for entry in wanted if not _finished(entry)]
    if any(entry.spec.settings["model"] == "pretrained" for entry in entries):
        from clrepro.data.pretrained import resnet18_weights

        resnet18_weights()
    return entries


def sweep(
    specs: Sequence[RunSpec],
    store: Store,
    execution: Execution,
    title: str = "training",
    in_process: bool = False,
) -> dict[RunSpec, Record]:
    entries, causes = {spec: store.entry(spec) for spec in specs}, {}
    if pending := missing(entries.values()):
        for entry, outcome in _with_progress(pending, execution, title, in_process):
            if outcome.state == "failed":
                causes[entry] = outcome.cause
    records = {spec: record for spec, entry in entries.items() if (record := entry.record())}
    if causes:
        raise RunsFailed(causes, records)
    return records


def _finished(entry: Entry) -> bool:
    if entry.record():
        # A meta-model that has been lost is made again, since the pipeline keeps it.
        return entry.upstream is None or _finished(entry.upstream)
    for file in entry.damaged_files():
        log.warning("%s is damaged; computing it again", file)
    return False


def _execute(
    entries: list[Entry], execution: Execution, in_process: bool
) -> Iterator[dict[Entry, Outcome]]:
    if execution.executor == "slurm":
        from clrepro.runs import slurm

        return slurm.execute(entries, execution)
    if execution.device not in ("auto", "cpu"):
        from clrepro.runs.devices import pick_device

        pick_device(execution.device)
    if in_process:
        return ({entry: attempt(entry, execution.device)} for entry in entries)
    from clrepro.runs import local

    return local.execute(entries, local.workers(execution), execution.device)


def _with_progress(
    entries: list[Entry], execution: Execution, title: str, in_process: bool
) -> Iterator[tuple[Entry, Outcome]]:
    updates = _execute(entries, execution, in_process)
    parts = {part for entry in entries for part in entry.chain()}
    weights = {part: weight(part.spec) for part in parts if not part.record_file.exists()}
    done = {part: part.fraction_done() for part in weights}
    left_at_start = sum(weights[part] * (1 - done[part]) for part in weights)
    interval = 0.5 if sys.stderr.isatty() else 20  # a log file wants few lines
    layout = "{desc}: {percentage:3.0f}% |{bar:20}| {elapsed} gone, {remaining} left{postfix}"
    ended = 0
    with tqdm(
        desc=title, total=100, bar_format=layout, mininterval=interval, miniters=0, smoothing=0
    ) as bar:
        for outcomes in updates:
            yield from outcomes.items()
            ended += len(outcomes)
            done |= {part: part.fraction_done() for part in done if done[part] < 1}
            done |= {part: 1 for entry in outcomes for part in entry.chain()}
            left = sum(weights[part] * (1 - done[part]) for part in weights)
            bar.set_postfix_str(f"{ended}/{len(entries)} runs", refresh=False)
            bar.update(min(100, 100 * (1 - left / (left_at_start or 1))) - bar.n)
