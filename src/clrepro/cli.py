"""The `clrepro` command. Imports are lazy, so that --help is instant."""

import atexit
import gc
import json
import logging
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from clrepro.errors import UserError, choose
lazy from clrepro import comparison
lazy from clrepro.api import execution_of, run_specs
lazy from clrepro.metrics import average_accuracy
lazy from clrepro.paths import store_root
lazy from clrepro.report.claims import short_of_runs
lazy from clrepro.report.export import export as export_page
lazy from clrepro.report.redraw import notebook_stage, redraw
lazy from clrepro.report.stats import FEWEST_RUNS
lazy from clrepro.runs import local, slurm, stages
lazy from clrepro.runs.estimate import overview
lazy from clrepro.runs.execute import RunsFailed, missing, sweep
lazy from clrepro.runs.experiments import Plan
lazy from clrepro.runs.project import reproduce
lazy from clrepro.runs.publish import publish as publish_runs
lazy from clrepro.runs.store import Store
lazy from clrepro.runs.verify import verify as verify_runs
lazy from clrepro.settings.strict import parse_yaml

app = typer.Typer(
    help="Replicate two continual-learning papers, HM and NCCL.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Profile = Annotated[str | None, typer.Option(help="demo or paper; by default as in params.yaml.")]
Jobs = Annotated[int | None, typer.Option(help="Worker processes; by default one a core.")]
Device = Annotated[str, typer.Option(help="auto, or any torch device.")]


Benchmark = Annotated[str, typer.Argument(help="Such as mnist-perm, pmnist or split-cifar.")]
Label = Annotated[str, typer.Argument(help="Such as oewc, er, nccl or hm/literal.")]
Changes = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")
]


@app.command()
def run(
    benchmark: Benchmark,
    method: Label,
    profile: Annotated[str, typer.Option(help="demo or paper.")] = "demo",
    seeds: Annotated[str, typer.Option(help="Such as 3, 0-9 or 0,2,5-7.")] = "0",
    assignments: Changes = None,
    jobs: Jobs = None,
    device: Device = "auto",
    as_json: Annotated[bool, typer.Option("--json", help="Print each record on a line.")] = False,
) -> None:
    """Run one method on one benchmark, or fetch the runs from the store."""
    specs = run_specs(benchmark, method, profile, parse_seeds(seeds), parse_settings(assignments))
    show = json.dumps if as_json else _one_line
    records = {}
    try:
        records = sweep(specs, Store(), execution_of(jobs, device))
    except RunsFailed as failure:
        records = failure.records
        raise
    finally:
        for record in records.values():
            print(show(record))


@app.command()
def compare(
    benchmark: Benchmark,
    method: Label,
    profile: Annotated[str, typer.Option(help="paper, or demo with --against.")] = "paper",
    seeds: Annotated[str | None, typer.Option(help="By default, the published ones.")] = None,
    against: Annotated[
        str, typer.Option(help="Methods to train beside it, such as er,derpp.")
    ] = "",
    assignments: Changes = None,
    form: Annotated[str, typer.Option("--format", help="md, latex or csv.")] = "md",
    jobs: Jobs = None,
    device: Device = "auto",
) -> None:
    """Train what is missing, and print a method beside the published ones, with differences."""
    form, settings = choose("format", form, ["md", "latex", "csv"]), parse_settings(assignments)
    options: dict[str, Any] = {"profile": profile, "against": against, "device": device}
    options["seeds"] = seeds and parse_seeds(seeds)
    options["jobs"] = local.workers(comparison.execution_of(jobs, device))
    for name in settings.keys() & options:
        raise UserError(f"{name} is no setting. Give it as --{name}.")
    print(comparison.compare(benchmark, method, **options, **settings).attrs[form], end="")


@app.command()
def plan(profile: Profile = None, device: Annotated[str | None, typer.Option()] = None) -> None:
    """List the runs that are done and left, with a time measured on this machine."""
    planned = Plan.read(profile).checked()
    judged = planned.params.profile == "paper" and planned.published()
    print(overview(planned, Store(), device, short_of_runs() if judged else set(), FEWEST_RUNS))


@app.command()
def fetch(profile: Profile = None) -> None:
    """Download and convert the datasets, and fetch pretrained weights."""
    print(f"The data for {len(_remaining(profile)[0])} remaining runs are in {store_root()}.")


@app.command()
def submit(profile: Profile = None) -> None:
    """Submit every missing run to Slurm, without waiting."""
    jobs = slurm.submit(*_remaining(profile))
    print(f"Submitted {len(jobs)} runs. When they have ended, `dvc repro` collects them.")


@app.command()
def repro(profile: Profile = None) -> None:
    """Run the whole pipeline with DVC, in the project or an empty folder."""
    raise typer.Exit(reproduce(profile))


@app.command()
def publish(
    sources: Annotated[
        list[Path] | None, typer.Argument(help="Records, or folders of them, from elsewhere.")
    ] = None,
    replace: Annotated[bool, typer.Option(help="Allow what is published to change.")] = False,
) -> None:
    """Add finished paper-profile runs and tuned settings to results/."""
    print(publish_runs(sources or [], replace))


@app.command()
def verify(
    records: Annotated[list[Path] | None, typer.Argument(help="By default, a sample.")] = None,
    jobs: Jobs = None,
    device: Device = "auto",
) -> None:
    """Rerun published records, and compare the accuracies."""
    report, agreed = verify_runs(records or [], execution_of(jobs, device))
    print(report)
    raise typer.Exit(0 if agreed else 1)


@app.command()
def figures(
    lessons: Annotated[bool, typer.Option(help="Run the start and method notebooks too.")] = False,
) -> None:
    """Redraw figures/, the notebooks' outputs, the summaries and the report from results/."""
    redraw(lessons)


@app.command()
def export(
    profile: Annotated[str | None, typer.Option(help="demo, paper or published.")] = None,
) -> None:
    """Write the executed notebooks as one web page, and their numbers as LaTeX macros."""
    print(*export_page(profile), sep="\n")


@app.command(hidden=True)
def stage(kind: str, build: Path, name: Annotated[str | None, typer.Argument()] = None) -> None:
    """One stage of dvc.yaml."""
    kind = choose("stage", kind, ["plan", "data", "tune", "train", "notebook"])
    work: Any = notebook_stage if kind == "notebook" else getattr(stages, f"{kind}_stage")
    work(build, *([name] if name else []))


def _remaining(profile: str | None) -> tuple[Any, Any]:
    """The store's entries that the pipeline would train, and where."""
    planned = Plan.read(profile).checked()
    return missing(map(Store().entry, planned.runs_to_train())), planned.params.execution


def parse_seeds(text: str) -> Iterator[int]:
    for part in text.split(","):
        span = re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", part)
        if not span or int(span[2] or span[1]) < int(span[1]):
            raise UserError(f"cannot read --seeds '{text}'. Write it like 3, 0-9 or 0,2,5-7.")
        yield from range(int(span[1]), int(span[2] or span[1]) + 1)


def parse_settings(assignments: list[str] | None) -> dict[str, Any]:
    settings = {}
    for assignment in assignments or []:
        key, _, value = (part.strip() for part in assignment.partition("="))
        if not (key and value):
            raise UserError(f"cannot read --set '{assignment}'. Write it like lr=0.01.")
        if key.lower() in settings:
            raise UserError(f"--set gives {key} twice. Keep one.")
        settings[key.lower()] = parse_yaml(value, f"--set {key}")
    return settings


def _one_line(record: dict[str, Any]) -> str:
    name = "{benchmark} {method} seed {seed} ({profile})".format(**record)
    if diverged := record["diverged"]:
        during = f" of {diverged['during']}" if "during" in diverged else ""
        return f"{name}: diverged at task {diverged['task']}, step {diverged['step']}{during}"
    rows = record["accuracy"]
    score = f"average accuracy {100 * average_accuracy(rows):.2f}%, " if rows else ""
    return f"{name}: {score}trained in {record['seconds']['train']:.1f} s"


def main() -> None:
    logging.basicConfig(format="warning: %(message)s")
    # Other processes do the work. This one would spend a fifth of its time seeking garbage
    # among its imports, as it loads them and again as it ends.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # jsonschema would spend seconds on this optional grammar, which no notebook's schema uses.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    try:
        app()
    except UserError as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory. Close other programs, or use a smaller dataset or network.")
    except OSError as error:
        sys.exit(f"error: {error}. Put that right, and run the same command again.")
