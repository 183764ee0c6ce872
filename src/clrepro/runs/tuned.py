"""Tuned settings: the outcome of searches on tuning streams, and which runs they apply to."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from clrepro.runs.record import read_versioned

FORMAT = 1

# One search: its `search` name, `benchmark`, `method`, `tasks`, `trials` and `choice`.
Tuning = dict[str, Any]


def read_tunings(files: Iterable[Path]) -> list[Tuning]:
    return [tuning for file in files for tuning in read_versioned(file, FORMAT)["searches"]]


def published_tunings(results: Path) -> list[Tuning]:
    return read_tunings(sorted(results.glob("tuning/*.json")))


def tuned_settings(
    tunings: list[Tuning], benchmark: str, label: str, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """The closest choice: a variant inherits its method's, and any length the usual length's.

    A meta-model from another benchmark is the one that was tuned there.
    """
    benchmark, tasks = overrides.get("meta_benchmark") or benchmark, overrides.get("tasks")
    settings: dict[str, Any] = {}
    for method in dict.fromkeys([label.partition("/")[0], label]):
        for length in dict.fromkeys([None, tasks]):
            for t in tunings:
                if (t["benchmark"], t["method"], t["tasks"]) == (benchmark, method, length):
                    settings |= t["choice"]
    return settings
