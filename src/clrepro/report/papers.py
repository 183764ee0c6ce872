"""The papers' own numbers, from papers.csv, for comparison only."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Printed:
    mean: float
    sd: float | None
    n: int | None  # None where the number gets no verdict
    source: str

    def __str__(self) -> str:
        return f"{self.mean:.2f} ± {self.sd:.2f}" if self.sd else f"{self.mean:.2f}"


def printed(experiment: str, benchmark: str, label: str, metric: str) -> Printed | None:
    return _numbers().get((experiment, benchmark, label, metric))


@cache
def _numbers() -> dict[tuple[str, ...], Printed]:
    lines = Path(__file__).with_name("papers.csv").read_text(encoding="utf-8").splitlines()
    return {
        (row["experiment"], row["benchmark"], row["label"], row["metric"]): Printed(
            float(row["mean"]),
            float(row["sd"]) if row["sd"] else None,
            int(row["n"]) if row["n"] else None,
            row["source"],
        )
        for row in csv.DictReader(line for line in lines if not line.startswith("#"))
    }
