"""`clrepro publish`: add finished runs and tuned settings to results/, or change nothing."""

from collections import defaultdict
from dataclasses import replace as changed
from pathlib import Path
from typing import Any

from clrepro.data.benchmarks import BENCHMARKS
from clrepro.errors import UserError
from clrepro.files import read_json, write_json
from clrepro.paths import project_root, results_root
from clrepro.records import FORMAT, Record, Tuning, index_file, read_record, read_versioned
from clrepro.runs.experiments import Plan, published_runs
from clrepro.runs.identity import code_digest
from clrepro.runs.spec import RunSpec, spec_of
from clrepro.runs.store import PROGRESS, RECORD, Store

PROFILE = "paper"

Offers = dict[Path, Record]


def publish(sources: list[Path], replace: bool) -> str:
    """With no sources, takes the runs in this machine's store and the pipeline's tuning."""
    root, store = results_root(), Store()
    offers, searches = _read(sources or sorted(project_root().glob(f"build/{PROFILE}/tuning")))
    plan = Plan.read(PROFILE, unpublished=False).whole()
    tunings = _merge(plan.choices.tunings, searches, replace)
    plan = changed(plan, choices=changed(plan.choices, tunings=tunings))
    for name in plan.params.experiments:
        for cell in (cell for cell in plan.cells(name) if cell.departures):
            raise UserError(
                f"{name} has the settings {cell.departures}, which are off the paper's protocol. "
                "Undo that before publishing."
            )
    wanted, datasets = set(plan.runs()), _dataset_facts(root, store)
    if not sources:
        entries = (store.entry(spec) for spec in wanted if store.has_data_for(spec))
        offers = {e.folder / RECORD: record for e in entries if (record := e.record())}
    offered, passed_over = _choose(offers, wanted, datasets)

    files = {spec: file for spec, (file, _) in published_runs().items()}
    outdated = [file for spec, file in files.items() if spec not in wanted]
    if outdated and not replace:
        raise UserError(
            f"{len(outdated)} published runs, such as {outdated[0].name}, would no longer fill a "
            "cell, because settings have changed. To remove them, add --replace."
        )
    new = [spec for spec in offered if replace or spec not in files]

    for search in dict.fromkeys(tuning["search"] for tuning in tunings):
        own = [tuning for tuning in tunings if tuning["search"] == search]
        write_json(root / "tuning" / f"{search}.json", {"format": FORMAT, "searches": own})
    for spec in new:
        write_json(files.setdefault(spec, root / "runs" / spec.file_name()), offered[spec], None)
    for name in plan.params.experiments:
        cells = [
            cell.describe([f"runs/{files[run].name}" for run in cell.runs() if run in files])
            for cell in plan.cells(name)
        ]
        write_json(index_file(root, name), plan.index(name, datasets, cells))
    for file in [*outdated, *root.glob("*/.*.partial")]:  # the latter, of a publish that was killed
        file.unlink()
    return (
        f"Added {len(new)} runs, kept {len(offered) - len(new)} that were already there, "
        f"removed {len(outdated)}. "
        + (f"Passed over {passed_over} in the store that fill no cell. " if passed_over else "")
        + "`make figures` redraws the figures and the report."
    )


def _read(sources: list[Path]) -> tuple[Offers, list[Tuning]]:
    offers, tunings = {}, []
    for source in sources:
        for file in (
            filter(_is_ours, sorted(source.rglob("*.json"))) if source.is_dir() else [source]
        ):
            if "searches" in (content := read_versioned(file)):
                tunings += content["searches"]
            # A store also holds the meta-training and tuning runs behind its results.
            elif (record := read_record(file))["settings"]["stream"] == "test" or file == source:
                offers[file] = record
    return offers, tunings


def _is_ours(file: Path) -> bool:
    """A record or a finished search. A file that is not JSON counts, so that it gets named."""
    try:
        content = read_json(file)
    except ValueError:
        return not file.name.startswith(".") and file.name != PROGRESS
    return (
        isinstance(content, dict)
        and "format" in content
        and bool({"seed", "searches"} & {*content})
    )


def _choose(
    offers: Offers, wanted: set[RunSpec], datasets: dict[str, Any]
) -> tuple[dict[RunSpec, Record], int]:
    """One record for each run, and how many of a store's were for no cell."""
    rivals: dict[RunSpec, Offers] = defaultdict(dict)
    misfits = {}
    for file, record in offers.items():
        if cause := _misfit(record, wanted, datasets):
            misfits[file] = cause
        else:
            rivals[spec_of(record)][file] = record
    for file, cause in misfits.items():
        if file.name != RECORD or not rivals:
            raise UserError(f"{file} {cause}. Nothing was published; leave that record out.")
    return {spec: _best(spec, own) for spec, own in rivals.items()}, len(misfits)


def _best(spec: RunSpec, offers: Offers) -> Record:
    """One of today's code, or else of a commit. Other code can no longer be looked at."""
    code = code_digest(spec.method, spec.settings["model"])
    current = {f: r for f, r in offers.items() if r["provenance"].get("code") == code}
    clean = {f: r for f, r in offers.items() if "dirty" not in str(r["provenance"]["commit"])}
    if not (best := current or clean):
        raise UserError(
            f"{min(offers)} was made by an uncommitted edit, which the code no longer has. "
            "Nothing was published; leave that record out, or run it again."
        )
    first, *others = best
    for other in (other for other in others if best[other]["accuracy"] != best[first]["accuracy"]):
        raise UserError(
            f"{first} and {other} are records of one run, and disagree. Nothing was published; "
            "leave one out."
        )
    return best[first]


def _misfit(record: Record, wanted: set[RunSpec], datasets: dict[str, Any]) -> str:
    if record["profile"] != PROFILE:
        return "is a demo run"
    if record["method"] not in {spec.method for spec in wanted} or spec_of(record) not in wanted:
        return "is off protocol: no cell of params.yaml has its seed and settings, with our tuning"
    if (dataset := BENCHMARKS[record["benchmark"]].dataset) not in datasets:
        return f"used {dataset}, which cannot be checked before `clrepro fetch --profile paper`"
    if record["provenance"]["data"] != datasets[dataset]["digest"]:
        return f"used other data than the published {dataset}"
    return ""


def _merge(published: list[Tuning], offered: list[Tuning], replace: bool) -> list[Tuning]:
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


def _dataset_facts(root: Path, store: Store) -> dict[str, dict[str, Any]]:
    """Those already published, and those of any further dataset that this machine has converted."""
    facts: dict[str, dict[str, Any]] = {}
    for file in root.glob("experiments/*.json"):
        facts |= read_versioned(file)["datasets"]
    names = {benchmark.dataset for benchmark in BENCHMARKS.values()} - facts.keys()
    return facts | {n: store.dataset(n, PROFILE) for n in names if store.has_dataset(n, PROFILE)}
