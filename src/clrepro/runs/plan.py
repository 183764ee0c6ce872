"""params.yaml, checked whole and turned into the runs that it asks for."""

from dataclasses import dataclass
from pathlib import Path

from clrepro.errors import UserError
from clrepro.paths import project_root, results_root
from clrepro.runs.experiments import Cell, cells
from clrepro.runs.record import Record, read_record, spec_of
from clrepro.runs.search import climbs
from clrepro.runs.spec import RunSpec, refresh_own_datasets
from clrepro.runs.tuned import Tuning, published_tunings, read_tunings
from clrepro.settings.params import Experiment, Params, Search, read_params


@dataclass(frozen=True)
class Plan:
    params: Params
    cells: dict[str, list[Cell]]
    own_datasets: list[str]

    @classmethod
    def read(cls, profile: str | None = None, path: Path | None = None) -> "Plan":
        params = read_params(path or project_root() / "params.yaml", profile)
        users: list[Experiment | Search] = [
            *params.experiments.values(),
            *(params.tuning[name] for name in params.retune),
        ]
        own_datasets = refresh_own_datasets(name for user in users for name in user.benchmarks)
        for name in params.retune:
            try:
                climbs(params.tuning[name], params.profile, params.variants)
            except UserError as error:
                raise UserError(f"params.yaml: tuning: {name}: {error}") from None
        return cls(params, {name: cells(params, name) for name in params.experiments}, own_datasets)

    def published_tunings(self) -> list[Tuning]:
        """The choices in results/ that stand. They were made at the papers' scale."""
        if self.params.profile == "demo":
            return []
        return [
            t for t in published_tunings(results_root()) if t["search"] not in self.params.retune
        ]

    def tunings(self) -> list[Tuning]:
        """Those, and the outcome of each `retune` search that the pipeline has finished."""
        local = read_tunings(project_root().glob(f"build/{self.params.profile}/tuning/*.json"))
        return self.published_tunings() + [t for t in local if t["search"] in self.params.retune]

    def runs(self, tunings: list[Tuning] | None = None) -> dict[str, list[RunSpec]]:
        tunings, profile = self.tunings() if tunings is None else tunings, self.params.profile
        return {
            name: [spec for cell in group for spec in cell.runs(profile, tunings)]
            for name, group in self.cells.items()
        }

    def all_runs_to_train(self) -> list[RunSpec]:
        return list(
            dict.fromkeys(spec for specs in self.runs_to_train().values() for spec in specs)
        )

    def reused(self) -> dict[RunSpec, Record]:
        """The published runs, if params.yaml asks for them in place of training."""
        files = results_root().glob("runs/*.json") if self.params.reuse else []
        return {spec_of(record): record for record in map(read_record, files)}

    def runs_to_train(self) -> dict[str, list[RunSpec]]:
        reused = self.reused()
        return {name: [s for s in specs if s not in reused] for name, specs in self.runs().items()}
