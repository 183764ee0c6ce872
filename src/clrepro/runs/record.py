"""The run record: one JSON object per run. docs/reference.md describes its keys."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from clrepro.errors import UserError
from clrepro.files import read_json
from clrepro.runs.spec import RunSpec
from clrepro.settings.strict import validate

FORMAT = 1

Record = dict[str, Any]


class _Required(BaseModel):
    format: int
    benchmark: str
    method: str
    seed: int
    profile: str
    settings: dict[str, Any]
    status: Literal["ok", "diverged"]
    accuracy: list[list[float]]
    seconds: dict[str, float]
    provenance: dict[str, Any]


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """Read one of our JSON files, all of which carry a `format` number."""
    try:
        content = read_json(path)
        too_new = content["format"] > newest
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"cannot read {path} ({error}). Restore it, or make it again.") from None
    if too_new:
        raise UserError(f"{path} has format {content['format']}. Upgrade clrepro to read it.")
    return content


def read_record(path: Path) -> Record:
    record = read_versioned(path, FORMAT)
    validate(_Required, record, f"{path} is not a run record")
    record.pop("checksum", None)
    return record


def spec_of(record: Record) -> RunSpec:
    """Settings added since the record was made take their defaults, which keep old behaviour."""
    spec = RunSpec(*(record[key] for key in ("benchmark", "method", "seed", "profile", "settings")))
    return RunSpec(**vars(spec) | {"settings": spec.typed_settings().model_dump()})
