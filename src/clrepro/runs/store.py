"""The run store, which outlives DVC's outputs: finished runs, and checkpoints of the others."""

import hashlib
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from clrepro.data import own
from clrepro.data.catalog import OWN
from clrepro.data.prepare import INFO, prepare
from clrepro.files import read_json, write_json
from clrepro.paths import store_root
from clrepro.runs.code import code_digest
from clrepro.runs.record import Record
from clrepro.runs.spec import RunSpec


@dataclass(frozen=True)
class Entry:
    """One run's place in the store, with all that a worker needs to compute it."""

    spec: RunSpec
    folder: Path
    data: Path
    data_digest: str
    upstream: "Entry | None"

    @property
    def record_file(self) -> Path:
        return self.folder / "record.json"

    @property
    def checkpoint_file(self) -> Path:
        return self.folder / "checkpoint.pt"

    @property
    def progress_file(self) -> Path:
        return self.folder / "progress.json"

    @property
    def keeps_checkpoint(self) -> bool:
        """Meta-models stay, and the final model of seed 0."""
        stream = self.spec.settings["stream"]
        return stream == "meta" or (stream == "test" and self.spec.seed == 0)

    def chain(self) -> list["Entry"]:
        return [*self.upstream.chain(), self] if self.upstream else [self]

    def lock(self) -> FileLock:
        """Held while the run is computed. The system releases it if the process dies."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / ".lock")

    def record(self) -> Record | None:
        """The finished run, unless it is missing or damaged."""
        record = self._checked_record()
        needs_checkpoint = record and record["status"] == "ok" and self.keeps_checkpoint
        return None if needs_checkpoint and not self.has_checkpoint() else record

    def finish(self, record: Record) -> None:
        write_json(self.record_file, record | {"checksum": _checksum(record)}, indent=None)
        self.progress_file.unlink(missing_ok=True)
        if not (self.keeps_checkpoint and record["status"] == "ok"):
            self.checkpoint_file.unlink(missing_ok=True)

    def has_checkpoint(self) -> bool:
        try:
            with zipfile.ZipFile(self.checkpoint_file) as archive:  # torch's format, with CRCs
                return archive.testzip() is None
        except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile):
            return False

    def damaged_files(self) -> list[Path]:
        checks = {self.record_file: self._checked_record, self.checkpoint_file: self.has_checkpoint}
        return [file for file, intact in checks.items() if file.exists() and not intact()]

    def fraction_done(self) -> float:
        try:
            return float(read_json(self.progress_file))
        except (OSError, ValueError, TypeError):
            return float(self.record_file.exists())

    def _checked_record(self) -> Record | None:
        try:
            record = read_json(self.record_file)
            return record if record.pop("checksum") == _checksum(record) else None
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None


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
        parts = [spec.identity(), data_digest, code_digest(spec.method, spec.settings["model"])]
        key = _checksum([*parts, upstream and upstream.folder.name])[:16]
        folder = self._runs / f"{spec.benchmark}_{spec.method}_{spec.seed}_{key}"
        data = self.dataset_folder(spec.dataset, spec.profile)
        return Entry(spec, folder, data, data_digest, upstream)


def _checksum(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
