"""`clrepro publish`: add finished runs and tuned settings to results/, or change nothing."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clrepro.data.benchmarks import BENCHMARKS
from clrepro.errors import UserError
from clrepro.files import read_json, write_json
from clrepro.paths import project_root, results_root
from clrepro.runs import index, tuned
from clrepro.runs.experiments import Cell, cells
from clrepro.runs.record import Record, read_record, read_versioned, spec_of
from clrepro.runs.spec import RunSpec
from clrepro.runs.store import Store
from clrepro.runs.tuned import Tuning
from clrepro.settings.params import Params, read_params

PROFILE = "paper"


@dataclass
class Offer:
    records: dict[RunSpec, Record] = field(default_factory=dict)
    origins: dict[RunSpec, Path] = field(default_factory=dict)
    tunings: list[Tuning] = field(default_factory=list)


def publish(sources: list[Path], replace: bool) -> str:
    """With no sources, takes the runs in this machine's store and the pipeline's tuning."""
    root, store, params = results_root(), Store(), _whole_protocol()
    offer = _read_offer(sources or sorted(project_root().glob(f"build/{PROFILE}/tuning")))
    tunings = _merge_tunings(tuned.published_tunings(root), offer.tunings, replace)
    grid = {name: _on_protocol(name, cells(params, name)) for name in params.experiments}
    wanted = {
        run for group in grid.values() for cell in group for run in cell.runs(PROFILE, tunings)
    }
    datasets = _dataset_facts(root, store)
    if not sources:
        offer.records = _in_store(wanted, store)
    for spec, record in offer.records.items():
        _check(record, offer.origins.get(spec, store.root), spec in wanted, datasets)

    files = {spec_of(read_record(file)): file for file in sorted(root.glob("runs/*.json"))}
    outdated = [file for spec, file in files.items() if spec not in wanted]
    if outdated and not replace:
        raise UserError(
            f"{len(outdated)} published runs, such as {outdated[0].name}, would no longer fill a "
            "cell, because settings have changed. To remove them, add --replace."
        )
    new = [spec for spec in offer.records if replace or spec not in files]

    for search, group in _by_search(tunings).items():
        write_json(root / "tuning" / f"{search}.json", {"format": tuned.FORMAT, "searches": group})
    for spec in new:
        file = files.setdefault(spec, root / "runs" / f"{index.run_name(spec)}.json")
        write_json(file, offer.records[spec], indent=None)
    for name, experiment_cells in grid.items():
        benchmarks = params.experiments[name].benchmark_names()
        entries = [_entry(cell, tunings, files) for cell in experiment_cells]
        content = index.describe(PROFILE, benchmarks, datasets, entries)
        write_json(index.index_file(root, name), content)
    for file in outdated:
        file.unlink()
    return (
        f"Added {len(new)} runs, kept {len(offer.records) - len(new)} that were already there, "
        f"removed {len(outdated)}. `make figures` redraws the figures and the report."
    )


def _whole_protocol() -> Params:
    """A cap on seeds or a skipped dataset changes what is run here, not what a cell is."""
    params = read_params(project_root() / "params.yaml", PROFILE)
    return params.model_copy(update={"seeds": None, "skip": [], "settings": {}})


def _on_protocol(name: str, experiment: list[Cell]) -> list[Cell]:
    for cell in (cell for cell in experiment if cell.departures):
        raise UserError(
            f"params.yaml gives {name} the settings {cell.departures}, which are off the paper's "
            "protocol. Undo that before publishing."
        )
    return experiment


def _read_offer(sources: list[Path]) -> Offer:
    offer = Offer()
    for source in sources:
        for file in sorted(source.rglob("*.json")) if source.is_dir() else [source]:
            if source.is_dir() and (file.name == "progress.json" or not _is_ours(file)):
                continue
            if "searches" in read_versioned(file, tuned.FORMAT):
                offer.tunings += tuned.read_tunings([file])
                continue
            record = read_record(file)
            # A store also holds the meta-training and tuning runs behind its results.
            if not source.is_dir() or record["settings"].get("stream") == "test":
                offer.records[spec_of(record)] = record
                offer.origins[spec_of(record)] = file
    return offer


def _is_ours(file: Path) -> bool:
    """A record or a finished search. A file that is not JSON counts, so that it gets named."""
    try:
        content = read_json(file)
    except ValueError:
        return not file.name.startswith(".")
    return (
        isinstance(content, dict)
        and "format" in content
        and bool({"seed", "searches"} & {*content})
    )


def _merge_tunings(published: list[Tuning], offered: list[Tuning], replace: bool) -> list[Tuning]:
    merged = {(t["search"], t["benchmark"], t["method"]): t for t in published}
    for tuning in offered:
        key = tuning["search"], tuning["benchmark"], tuning["method"]
        if tuning["profile"] != PROFILE:
            raise UserError(f"the search {key[0]} ran on demo data. Retune with profile: paper.")
        if not replace and merged.get(key, tuning)["choice"] != tuning["choice"]:
            raise UserError(
                f"the new tuning of {key[2]} on {key[1]} chose {tuning['choice']}, and the "
                f"published one {merged[key]['choice']}. To take the new one, add --replace."
            )
        if replace or key not in merged:
            merged[key] = tuning
    return list(merged.values())


def _by_search(tunings: list[Tuning]) -> dict[str, list[Tuning]]:
    groups = defaultdict(list)
    for tuning in tunings:
        groups[tuning["search"]].append(tuning)
    return groups


def _dataset_facts(root: Path, store: Store) -> dict[str, dict[str, Any]]:
    """Those already published, and those of any further dataset that this machine has converted."""
    names = {benchmark.dataset for benchmark in BENCHMARKS.values()}
    facts = {n: store.dataset(n, PROFILE) for n in names if store.has_dataset(n, PROFILE)}
    for file in root.glob("experiments/*.json"):
        facts |= read_versioned(file, index.FORMAT)["datasets"]
    return facts


def _in_store(wanted: set[RunSpec], store: Store) -> dict[RunSpec, Record]:
    found = {spec: store.entry(spec).record() for spec in wanted if store.has_data_for(spec)}
    return {spec: record for spec, record in found.items() if record}


def _check(record: Record, origin: Path, wanted: bool, datasets: dict[str, dict[str, Any]]) -> None:
    dataset = BENCHMARKS[record["benchmark"]].dataset
    if record["profile"] != PROFILE:
        cause = "is a demo run"
    elif not wanted:
        cause = "is off protocol: no cell of params.yaml has its seed and settings, with our tuning"
    elif dataset not in datasets:
        cause = f"used {dataset}, which cannot be checked before `clrepro fetch --profile paper`"
    elif record["provenance"]["data"] != datasets[dataset]["digest"]:
        cause = f"used other data than the published {dataset}"
    else:
        return
    raise UserError(f"{origin} {cause}. Nothing was published; leave that record out.")


def _entry(cell: Cell, tunings: list[Tuning], files: dict[RunSpec, Path]) -> dict[str, Any]:
    present = [f"runs/{files[run].name}" for run in cell.runs(PROFILE, tunings) if run in files]
    return index.cell_entry(cell, cell.spec(PROFILE, tunings), present)
