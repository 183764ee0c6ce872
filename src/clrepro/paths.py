"""Where the project, the raw datasets and the run store are."""

import os
from pathlib import Path

PACKAGE = Path(__file__).parent


def project_root() -> Path:
    """The nearest folder that holds the pipeline, so that notebooks/ finds it too."""
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if _is_project(folder)), here)


def workspace_root() -> Path:
    """Where the folders are that Git ignores: `dvc exp run --temp` works in a copy without them."""
    root = project_root()
    return next(
        (f.parent for f in root.parents if f / "tmp/exps" in root.parents and f.name == ".dvc"),
        root,
    )


def raw_data_root() -> Path:
    return _from_environment("CLREPRO_DATA", "data")


def store_root() -> Path:
    return _from_environment("CLREPRO_RUNS", ".runs")


def results_root() -> Path:
    """Outside a project, the results that came with the package."""
    root = project_root()
    return (root if (root / "params.yaml").is_file() else bundle_root()) / "results"


def papers_file(name: str) -> Path:
    """The project's own copy, or else the bundled one."""
    own = project_root() / "papers" / name
    return own if own.is_file() else bundle_root() / "papers" / name


def bundle_root() -> Path:
    """The project's files as a wheel carries them, or the checkout behind an editable install."""
    return PACKAGE / "bundle" if (PACKAGE / "bundle").is_dir() else PACKAGE.parent.parent


def _is_project(folder: Path) -> bool:
    return (folder / "params.yaml").is_file() and (folder / "notebooks").is_dir()


def _from_environment(variable: str, default: str) -> Path:
    return workspace_root() / Path(os.environ.get(variable) or default).expanduser()
