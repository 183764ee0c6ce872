"""`clrepro verify`: train published runs again from nothing, and compare."""

from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from tabulate import tabulate

from clrepro.errors import UserError
from clrepro.metrics import average_accuracy
from clrepro.paths import results_root
from clrepro.records import Record, read_record
from clrepro.runs.execute import sweep
from clrepro.runs.params import Execution
from clrepro.runs.spec import resolve, spec_of
from clrepro.runs.store import Store

# In points of average accuracy. One machine and one set of versions repeat a run exactly;
# others round differently, and SGD magnifies that.
TOLERANCE = 2.0
LONGEST_SAMPLED_SECONDS = 120


def verify(files: list[Path], execution: Execution) -> tuple[str, bool]:
    """A report, and whether every run agreed."""
    published = {file: read_record(file) for file in files} or _sample()
    specs = {
        file: resolve(s.benchmark, s.method, s.profile, s.settings).with_seed(s.seed)
        for file, s in zip(published, map(spec_of, published.values()), strict=True)
    }
    shared = Store()
    shared.root.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=shared.root, prefix="verify-") as empty:
        store = Store(runs=Path(empty))
        rerun = sweep(list(specs.values()), store, execution, "verifying")
    rows = [[file.name, *compare(record, rerun[specs[file]])] for file, record in published.items()]
    headers = ["Record", "ACC difference", "Largest difference", "Outcome"]
    agreed = all(row[-1] in ("identical", "agrees") for row in rows)
    table = tabulate(rows, headers, "github", floatfmt=".2f")
    return f"{table}\n\nDifferences are in points. The tolerance is {TOLERANCE} in ACC.", agreed


def compare(published: Record, rerun: Record) -> tuple[float | None, float | None, str]:
    for part in ("data", "stream"):
        if published["provenance"][part] != rerun["provenance"][part]:
            return None, None, f"DIFFERS: other {part}"
    if published["status"] != rerun["status"]:
        return None, None, f"DIFFERS: {published['status']}, now {rerun['status']}"
    if published["status"] == "diverged":
        return None, None, "identical" if published["diverged"] == rerun["diverged"] else "agrees"
    before, after = published["accuracy"], rerun["accuracy"]
    if list(map(len, before)) != list(map(len, after)):
        return None, None, "DIFFERS: other tasks"
    pairs = zip(chain(*before), chain(*after), strict=True)
    largest = 100 * max(abs(new - old) for old, new in pairs)
    change = 100 * (average_accuracy(after) - average_accuracy(before))
    outcome = "agrees" if abs(change) <= TOLERANCE else "DIFFERS"
    return change, largest, outcome if largest else "identical"


def _sample() -> dict[Path, Record]:
    """Each method's quickest finished run, among those that take at most two minutes."""
    records = {file: read_record(file) for file in sorted(results_root().glob("runs/*.json"))}
    seconds = {file: sum(record["seconds"].values()) for file, record in records.items()}
    quickest: dict[str, Path] = {}
    for file in sorted(records, key=seconds.__getitem__):
        if records[file]["status"] == "ok" and seconds[file] <= LONGEST_SAMPLED_SECONDS:
            quickest.setdefault(records[file]["method"], file)
    if not quickest:
        raise UserError(f"{results_root()} has no run to sample. Name the records to verify.")
    return {file: records[file] for file in quickest.values()}
