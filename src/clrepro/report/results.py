"""An experiment's records, cell by cell, from build/<profile>/ or results/."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clrepro.data.benchmarks import BENCHMARKS
from clrepro.data.catalog import is_stand_in
from clrepro.errors import UserError
from clrepro.methods import method_class
from clrepro.report.measures import MEASURES
from clrepro.report.stats import Sample
from clrepro.runs import index
from clrepro.runs.record import Record, read_record, read_versioned

VARIANT_TITLES = {
    "imm": "IMM (mean)",
    "hm/adam": "HM (Adam)",
    "hm/batch-fisher": "HM (batch Fisher)",
    "hm/from-cifar": "HM (from CIFAR-10)",
    "hm/from-mnist": "HM (from MNIST)",
    "nccl/task-fisher": "NCCL (task Fisher)",
    "ccll": "CCLL (frozen base)",
    "ccll/trained": "CCLL (trained base)",
}


@dataclass(frozen=True)
class Cell:
    benchmark: str
    label: str
    sweep: dict[str, Any]
    settings: dict[str, Any]
    departures: dict[str, Any]
    seeds: int  # planned
    files: list[str]
    records: list[Record]

    @property
    def method(self) -> str:
        return self.label.partition("/")[0]

    @property
    def title(self) -> str:
        return title_of(self.label)

    @property
    def full_title(self) -> str:
        return self.title + "".join(f", {key} {value}" for key, value in self.sweep.items())

    @property
    def variant(self) -> str:
        swept = (f"{key}={value}" for key, value in self.sweep.items())
        return " ".join([self.label.partition("/")[2], *swept]).strip()

    @property
    def finished(self) -> list[Record]:
        return [record for record in self.records if record["status"] == "ok"]

    @property
    def diverged(self) -> int:
        return len(self.records) - len(self.finished)

    def values(self, metric: str) -> dict[int, float]:
        """By seed, in percent. Diverged runs have none."""
        measure = MEASURES[metric]
        found = {record["seed"]: measure.of(record) for record in self.finished}
        scale = 100 if measure.percent else 1
        return {seed: scale * value for seed, value in found.items() if value is not None}

    def sample(self, metric: str) -> Sample:
        return Sample.of(list(self.values(metric).values()))

    def matrices(self) -> NDArray[np.float64]:
        """The accuracy matrices, by seed."""
        if not self.finished:
            return np.empty((0, 0, self.settings["tasks"]))
        return np.stack([accuracy_matrix(record) for record in self.finished])

    def headline(self) -> dict[str, float]:
        samples = {"accuracy": self.sample("acc"), "forgetting": self.sample("f")}
        means = {name: round(sample.mean, 2) for name, sample in samples.items() if sample.n}
        return means | {"runs": len(self.finished), "diverged": self.diverged}

    def absence(self) -> str:
        """Why a metric has no value here."""
        return "not run" if not self.records else "n/a" if self.finished else "diverged"

    def count(self) -> str:
        return f"{len(self.finished)}" + (f" + {self.diverged} diverged" if self.diverged else "")

    def text(self, metric: str) -> str:
        sample = self.sample(metric)
        if not sample.n:
            return self.absence()
        return f"{sample.mean:.2f}" + (f" ± {sample.sd:.2f}" if sample.n > 1 else "")


@dataclass(frozen=True)
class Results:
    experiment: str
    profile: str
    benchmarks: list[str]
    cells: list[Cell]
    datasets: dict[str, dict[str, Any]]
    parameters: dict[str, dict[str, int]]

    @classmethod
    def load(cls, root: Path, experiment: str) -> "Results":
        file = index.index_file(root, experiment)
        if not file.exists():
            remedy = (
                "clrepro publish" if root.name == "results" else f"make repro PROFILE={root.name}"
            )
            raise UserError(f"{file} does not exist. Make it with `{remedy}`.")
        content = read_versioned(file, index.FORMAT)
        cells = [
            Cell(
                **{key: value for key, value in cell.items() if key != "runs"},
                files=cell["runs"],
                records=[read_record(root / run) for run in cell["runs"]],
            )
            for cell in content["cells"]
        ]
        facts = content["datasets"], content.get("parameters", {})
        return cls(experiment, content["profile"], content["benchmarks"], cells, *facts)

    def select(self, benchmark: str, label: str | None = None, **sweep: Any) -> list[Cell]:
        """Cells that agree with the given values of whichever settings they sweep."""
        return [
            cell
            for cell in self.cells
            if cell.benchmark == benchmark
            and label in (None, cell.label)
            and all(str(cell.sweep.get(key, value)) == str(value) for key, value in sweep.items())
        ]

    def title(self, benchmark: str) -> str:
        """Says so where the data stand in for the real ones."""
        stand_in = is_stand_in(BENCHMARKS[benchmark].dataset, self.profile)
        return BENCHMARKS[benchmark].title + (" stand-in" if stand_in else "")

    def leaders(self, metric: str = "acc", without: Collection[str] = ()) -> list[str]:
        """For each benchmark, a sentence on the cells with the best and worst mean."""
        sentences = []
        for benchmark in self.benchmarks:
            cells = [
                c for c in self.select(benchmark) if c.values(metric) and c.method not in without
            ]
            cells.sort(key=lambda cell: -MEASURES[metric].sign * cell.sample(metric).mean)
            ends = [f"{cell.full_title} ({cell.text(metric)})" for cell in cells[:1] + cells[-1:]]
            text = (
                f"runs from {ends[0]}, the best, to {ends[1]}" if cells else "has no finished run"
            )
            diverged = sum(cell.diverged for cell in self.select(benchmark))
            note = f" {diverged} run(s) diverged." if diverged else ""
            sentences.append(f"On {self.title(benchmark)}, {MEASURES[metric].title} {text}.{note}")
        return sentences

    def seed_counts(self) -> str:
        """A sentence on how many seeds the cells have, by benchmark where those differ."""
        spans = {}
        for benchmark in self.benchmarks:
            if n := sorted(len(cell.records) for cell in self.select(benchmark) if cell.records):
                spans[self.title(benchmark)] = f"{n[0]} to {n[-1]}" if n[0] < n[-1] else f"{n[0]}"
        if len(set(spans.values())) > 1:
            return f"Seeds: {', '.join(f'{span} on {title}' for title, span in spans.items())}."
        span = next(iter(spans.values()), "")
        return span and f"{span} seed{'' if span == '1' else 's'} each."

    @property
    def caveat(self) -> str:
        """Why these results are no replication; empty if they are one."""
        if self.profile == "demo":
            return "DEMO: reduced runs, on sample or stand-in data. Not a replication."
        changes = {f"{k}={v}" for cell in self.cells for k, v in cell.departures.items()}
        return f"OFF PROTOCOL: {', '.join(sorted(changes))}. Not a replication." if changes else ""


def accuracy_matrix(record: Record) -> NDArray[np.float64]:
    """In percent, with NaN where a task was not evaluated."""
    matrix = np.full((len(record["accuracy"]), record["settings"]["tasks"]), np.nan)
    for target, row in zip(matrix, record["accuracy"], strict=True):
        target[: len(row)] = row
    return 100 * matrix


def title_of(label: str) -> str:
    method, _, variant = label.partition("/")
    plain = method_class(method).title + (f" ({variant.replace('-', ' ')})" if variant else "")
    return VARIANT_TITLES.get(label, plain)
