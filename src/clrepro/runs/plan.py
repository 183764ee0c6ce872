"""params.yaml, checked whole and turned into the runs that it asks for."""

from dataclasses import dataclass
from pathlib import Path

from clrepro.errors import UserError
from clrepro.paths import project_root, results_root
from clrepro.runs.experiments import Cell, cells
from clrepro.runs.search import climbs
from clrepro.runs.spec import RunSpec
from clrepro.runs.tuned import Tuning, published_tunings, read_tunings
from clrepro.settings.params import Params, read_params


@dataclass(frozen=True)
class Plan:
    params: Params
    cells: dict[str, list[Cell]]

    @classmethod
    def read(cls, profile: str | None = None, path: Path | None = None) -> "Plan":
        params = read_params(path or project_root() / "params.yaml", profile)
        for name in params.retune:
            try:
                climbs(params.tuning[name], params.profile, params.variants)
            except UserError as error:
                raise UserError(f"params.yaml: tuning: {name}: {error}") from None
        return cls(params, {name: cells(params, name) for name in params.experiments})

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

    def runs(self) -> dict[str, list[RunSpec]]:
        tunings, profile = self.tunings(), self.params.profile
        return {
            name: [spec for cell in group for spec in cell.runs(profile, tunings)]
            for name, group in self.cells.items()
        }

    def all_runs(self) -> list[RunSpec]:
        return list(dict.fromkeys(spec for specs in self.runs().values() for spec in specs))
