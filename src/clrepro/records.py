"""Reading the JSON formats: run records, experiments' indexes and searches.

docs/reference.md describes them. build/<profile>/ and results/ hold them in one layout.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from clrepro.errors import UserError
from clrepro.files import read_json
from clrepro.fingerprint import checksum
from clrepro.metrics import Unfinished
from clrepro.settings.strict import validate

FORMAT = 1

Record = dict[str, Any]
Tuning = dict[str, Any]  # one search: its `search` name, `benchmark`, `method`, `tasks`, `choice`


class TooNew(UserError):
    def __init__(self, path: Path, number: object) -> None:
        super().__init__(f"{path} has format {number}. Upgrade clrepro to read it.")


class _Provenance(BaseModel):
    commit: str | None
    data: str
    stream: str


class _Record(BaseModel):
    benchmark: str
    method: str
    seed: int = Field(ge=0)
    profile: Literal["demo", "paper"]
    settings: dict[str, Any]
    status: Literal["ok", "diverged"]
    diverged: dict[str, Any] | None
    accuracy: list[list[Annotated[float, Field(ge=0, le=1, strict=True)]]]  # fractions, not percent
    seconds: dict[str, float]
    traces: dict[str, Any]
    cost: dict[str, Any]
    provenance: _Provenance

    @model_validator(mode="after")
    def _whole(self) -> Self:
        tasks, lengths = self.settings.get("tasks", 0), list(map(len, self.accuracy))
        if (self.status == "ok") == bool(self.diverged):
            raise ValueError("status and diverged disagree")
        shapes = [tasks], [tasks] * tasks, list(range(1, tasks + 1))
        if self.status == "ok" and self.settings.get("stream") != "meta" and lengths not in shapes:
            raise ValueError(f"accuracy is not the matrix of {tasks} finished tasks")
        return self


def read_versioned(path: Path) -> dict[str, Any]:
    try:
        content = read_json(path)
        too_new = content["format"] > FORMAT
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise UserError(f"cannot read {path} ({error}). Restore it, or make it again.") from None
    if too_new:
        raise TooNew(path, content["format"])
    return content


def read_record(path: Path) -> Record:
    """A store's records carry a checksum. Published ones have Git's instead."""
    record = read_versioned(path)
    if ("checksum" in record or path.name == "record.json") and (
        record.pop("checksum", None) != checksum(record)
    ):
        raise UserError(f"{path} does not match its checksum. Restore it, or make it again.")
    validate(_Record, record, f"{path} is not a run record")
    if record["diverged"]:
        record["accuracy"] = Unfinished(record["accuracy"])
    return record


def read_tunings(files: Iterable[Path]) -> list[Tuning]:
    return [tuning for file in sorted(files) for tuning in read_versioned(file)["searches"]]


def index_file(root: Path, experiment: str) -> Path:
    """An index lists an experiment's cells, the record files in each, and facts about its data."""
    return root / "experiments" / f"{experiment}.json"
