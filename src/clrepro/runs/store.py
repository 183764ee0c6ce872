"""The run store, which outlives DVC's outputs: finished runs, and checkpoints of the others."""

import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from clrepro.data import own
from clrepro.data.catalog import OWN
from clrepro.data.prepare import INFO, prepare
from clrepro.errors import UserError
from clrepro.files import read_json, write_json
from clrepro.fingerprint import checksum
from clrepro.paths import store_root
from clrepro.records import Record, TooNew, read_record
from clrepro.runs.identity import code_digest
from clrepro.runs.spec import RunSpec, spec_of

RECORD, CHECKPOINT, PROGRESS = "record.json", "checkpoint.pt", "progress.json"


@dataclass(frozen=True)
class Entry:
    """One run's place in the store, with all that a worker needs to compute it."""

    spec: RunSpec
    folder: Path
    data: Path
    data_digest: str
    code: str
    upstream: Entry | None

    @property
    def checkpoint_file(self) -> Path:
        return self.folder / CHECKPOINT

    @property
    def keeps_checkpoint(self) -> bool:
        """Meta-models stay, and the final model of seed 0."""
        stream = self.spec.settings["stream"]
        return stream == "meta" or (stream == "test" and self.spec.seed == 0)

    def chain(self) -> list[Entry]:
        return [*self.upstream.chain(), self] if self.upstream else [self]

    def lock(self) -> FileLock:
        """Held while the run is computed. The system releases it if the process dies."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / ".lock")

    def record(self) -> Record | None:
        """The finished run, unless it is missing or damaged."""
        record = _intact_record(self.folder)
        needs_checkpoint = record and record["status"] == "ok" and self.keeps_checkpoint
        return None if needs_checkpoint and not self.has_checkpoint() else record

    def finish(self, record: Record) -> None:
        write_json(self.folder / RECORD, record | {"checksum": checksum(record)}, indent=None)
        with suppress(OSError):
            (self.folder / PROGRESS).unlink()
        if not (self.keeps_checkpoint and record["status"] == "ok"):
            self.checkpoint_file.unlink(missing_ok=True)

    def clear_leftovers(self) -> None:
        """A damaged record, and the files of a process that was killed while writing."""
        for file in [self.folder / RECORD, *self.folder.glob(".*.partial")]:
            file.unlink(missing_ok=True)

    def has_checkpoint(self) -> bool:
        try:
            with zipfile.ZipFile(self.checkpoint_file) as archive:  # torch's format, with CRCs
                return archive.testzip() is None
        except OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile:
            return False

    def damaged_files(self) -> list[Path]:
        checks = {RECORD: _intact_record(self.folder), CHECKPOINT: self.has_checkpoint()}
        files = (self.folder / name for name, intact in checks.items() if not intact)
        return [file for file in files if file.exists()]

    def note_progress(self, done: float, seconds: float) -> None:
        with suppress(PermissionError):  # Windows, while another process reads the file
            write_json(self.folder / PROGRESS, [done, seconds])

    def progress(self) -> tuple[float, float]:
        """The fraction that is done, and the seconds that it took."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            return 1, sum(read_json(self.folder / RECORD)["seconds"].values())
        with suppress(OSError, ValueError, TypeError):
            done, seconds = read_json(self.folder / PROGRESS)
            return done, seconds
        return 0, 0


class Store:
    def __init__(self, datasets: Path | None = None, runs: Path | None = None) -> None:
        """Each argument is a folder to use instead of the store's own."""
        self.root = store_root()
        self._runs = runs or self.root / "runs"
        self._datasets = datasets
        self._infos: dict[Path, dict[str, Any]] = {}

    def dataset_folder(self, dataset: str, profile: str) -> Path:
        if dataset.startswith(OWN) and not self._datasets:
            return own.folder_of(dataset)
        return ((self._datasets or self.root / "datasets" / profile) / dataset).absolute()

    def has_dataset(self, dataset: str, profile: str) -> bool:
        return (self.dataset_folder(dataset, profile) / INFO).exists()

    def has_data_for(self, spec: RunSpec) -> bool:
        return all(self.has_dataset(part.dataset, part.profile) for part in spec.chain())

    def dataset(self, dataset: str, profile: str) -> dict[str, Any]:
        """The dataset's description. Downloads and converts it if need be."""
        folder = self.dataset_folder(dataset, profile)
        if folder not in self._infos:
            self._infos[folder] = prepare(dataset, profile, folder)
        return self._infos[folder]

    def entry(self, spec: RunSpec) -> Entry:
        """The key covers all that decides the result, and not the experiment or the commit."""
        before = spec.prerequisite()
        upstream = self.entry(before) if before else None
        data_digest = self.dataset(spec.dataset, spec.profile)["digest"]
        code = code_digest(spec.method, spec.settings["model"])
        key = checksum([spec.identity(), data_digest, code, upstream and upstream.folder.name])
        folder = self._runs / f"{spec.benchmark}_{spec.method}_{spec.seed}_{key[:16]}"
        data = self.dataset_folder(spec.dataset, spec.profile)
        return Entry(spec, folder, data, data_digest, code, upstream)

    def checkpoint_of(self, record: Record) -> Path:
        """Of that very run, whatever code made it; or else of the same run with today's."""
        spec = spec_of(record)
        folders = sorted(self._runs.glob(f"{spec.benchmark}_{spec.method}_{spec.seed}_*"))
        given = {key: value for key, value in record.items() if key != "checksum"}
        found = [folder for folder in folders if _intact_record(folder) == given]
        if not found and self.has_data_for(spec) and (entry := self.entry(spec)).record():
            found = [entry.folder]
        if not (found and (found[0] / CHECKPOINT).exists()):
            raise UserError(
                "the store has no checkpoint of this record. It keeps the final model of seed 0 "
                "only, unless that diverged. Run that seed here."
            )
        return found[0] / CHECKPOINT


def _intact_record(folder: Path) -> Record | None:
    try:
        return read_record(folder / RECORD)
    except TooNew:
        raise
    except UserError:
        return None
