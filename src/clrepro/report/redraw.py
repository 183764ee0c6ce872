"""`clrepro figures`, and the pipeline's notebook stage: all that is drawn or written from runs."""

import shutil
from pathlib import Path

import joblib

from clrepro.files import stage_output, write_bytes, write_json
from clrepro.paths import project_root
from clrepro.report import formats
from clrepro.report.frames import CELL, experiments, results
from clrepro.report.notebooks import execute, keep_outputs
lazy from clrepro.report.documents import documents

MANIFEST = ".generated"  # the files in figures/ that are ours to replace or remove


def redraw(lessons: bool = False) -> None:
    """Nothing changes unless every notebook succeeds. `lessons` are the notebooks that train."""
    root, names = project_root(), experiments("published")
    build, texts = root / "build" / "published", documents(root)
    shutil.rmtree(build / "figures", ignore_errors=True)
    given = {"profile": "published", "output": "build/published/figures"}
    notebooks = {root / "notebooks" / f"{name}.ipynb": given for name in names}
    for pattern in ("00_*.ipynb", "*_method.ipynb") if lessons else ():
        notebooks |= {path: {} for path in root.glob(f"notebooks/{pattern}")}
    joblib.Parallel(n_jobs=-1, prefer="threads")(
        joblib.delayed(execute)(path, build / "notebooks" / path.name, **parameters)
        for path, parameters in notebooks.items()
    )
    for path in notebooks:
        keep_outputs(build / "notebooks" / path.name, path)
    # results/summary.csv has all the summaries.
    drawn = sorted(f for f in build.glob("figures/*") if not f.name.endswith("_summary.csv"))
    manifest = root / "figures" / MANIFEST
    earlier = manifest.read_text().splitlines() if manifest.exists() else []
    for name in {*earlier} - {file.name for file in drawn}:
        (root / "figures" / Path(name).name).unlink(missing_ok=True)
    for file in drawn:
        write_bytes(root / "figures" / file.name, file.read_bytes())
    for path, text in (texts | {manifest: "".join(f"{file.name}\n" for file in drawn)}).items():
        write_bytes(path, text.encode())


def notebook_stage(build: Path, experiment: str) -> None:
    """Execute the notebook, and lay out what `dvc metrics` and `dvc plots` compare."""
    name, figures = f"{experiment}.ipynb", build / "figures" / experiment
    figures.mkdir(parents=True, exist_ok=True)
    source = project_root() / "notebooks" / name
    execute(source, build / "notebooks" / name, profile=build.name, output=figures.as_posix())
    with stage_output(build / "metrics" / experiment) as folder:
        for _, cell in results(build.name, "runs", experiment).groupby(CELL):
            first, finished = cell.iloc[0], int((cell.status == "ok").sum())
            means = cell[["acc", "f"]].mean().set_axis(["accuracy", "forgetting"]).dropna().round(2)
            file = "-".join([first.label.replace("/", "-"), *first.sweep.split()]) + ".json"
            counts = {"runs": finished, "diverged": len(cell) - finished}
            write_json(folder / first.benchmark / file, means.to_dict() | counts)
    seen = results(build.name, "tasks", experiment).query("task <= after")
    seen["method"] = (seen.label + " " + seen.sweep).astype(str).str.strip()
    with stage_output(build / "curves" / experiment) as folder:
        for benchmark, own in seen.groupby("benchmark"):
            curves = own.groupby(["method", "after"], sort=False).accuracy.mean().reset_index()
            write_bytes(folder / f"{benchmark}.csv", formats.csv(curves).encode())
