"""Get the records of many runs: from the store where it has them, else by computing them."""

import logging
from collections.abc import Iterable, Iterator, Sequence

from clrepro.data.benchmarks import BENCHMARKS
from clrepro.data.pretrained import resnet18_weights
from clrepro.errors import UserError, some
from clrepro.records import Record
from clrepro.runs import local, slurm
from clrepro.runs.devices import pick_device
from clrepro.runs.params import Execution
from clrepro.runs.progress import showing_progress
from clrepro.runs.spec import RunSpec
from clrepro.runs.store import Entry, Store

log = logging.getLogger(__name__)


class RunsFailed(UserError):
    """Some runs crashed. The others are in the store, and in `records`."""

    def __init__(self, causes: dict[Entry, str], records: dict[RunSpec, Record]) -> None:
        self.records, self.causes = records, list(causes.values())
        lines = [f"{entry.spec} failed: {cause}" for entry, cause in causes.items()]
        summary = f"{len(causes)} run(s) failed. The others are saved; the same command retries."
        super().__init__("\n".join([summary, *lines]))


def sweep(
    specs: Sequence[RunSpec],
    store: Store,
    execution: Execution,
    title: str = "training",
    in_process: bool = False,
) -> dict[RunSpec, Record]:
    entries, causes = {spec: store.entry(spec) for spec in specs}, dict[Entry, str]()
    for note in dict.fromkeys(filter(None, (_unused_classes(spec, store) for spec in specs))):
        log.warning("%s", note)
    # Seed by seed, so that every cell has a result, and a pace, early.
    if pending := sorted(missing(entries.values()), key=lambda entry: entry.spec.seed):
        workers, updates = _start(pending, execution, in_process)
        with showing_progress(title, pending, workers):
            for ended in updates:
                causes |= {entry: cause for entry, cause in ended.items() if cause}
    records = {spec: record for spec, entry in entries.items() if (record := entry.record())}
    if causes:
        raise RunsFailed(causes, records)
    return records


def missing(wanted: Iterable[Entry]) -> list[Entry]:
    """The runs still to do. Fetches all that they need, so that bad data fails before training."""
    # A meta-model that has been lost is made again, since the pipeline keeps it.
    entries = [entry for entry in wanted if not all(part.record() for part in entry.chain())]
    for part in dict.fromkeys(part for entry in entries for part in entry.chain()):
        for file in part.damaged_files():
            log.warning("%s is damaged; computing it again", file)
    if any(entry.spec.settings["model"] == "pretrained" for entry in entries):
        resnet18_weights()
    return entries


def _unused_classes(spec: RunSpec, store: Store) -> str:
    """Of a user's dataset, where the tasks do not take them all."""
    names, benchmark = (
        store.dataset(spec.dataset, spec.profile).get("class_names"),
        BENCHMARKS[spec.benchmark],
    )
    if not (names and benchmark.split):
        return ""
    s = spec.typed_settings().for_the_loop()
    unused = [
        names[i]
        for i in sorted(benchmark.class_order(s, len(names))[s.tasks * s.classes_per_task :])
    ]
    return (
        f"{spec.benchmark} has {s.tasks} tasks of {s.classes_per_task} classes, which leaves out "
        f"{len(unused)} of {len(names)}: {some(unused, 100)}. "
        "Set tasks or classes_per_task to use more."
    ) * bool(unused)


def _start(
    entries: list[Entry], execution: Execution, in_process: bool
) -> tuple[int, Iterator[dict[Entry, str]]]:
    """How many runs go at once, and the runs as they end, each with the cause of any failure."""
    if execution.executor == "slurm":
        return execution.slurm.parallel, slurm.execute(entries, execution)
    if execution.device != "auto":
        pick_device(execution.device)
    if in_process:
        return 1, ({entry: local.attempt(entry, execution.device)} for entry in entries)
    workers = local.workers(execution)
    return workers, local.execute(entries, workers, execution.device)
