"""Run DVC on the project, as `clrepro repro` and `make repro` do."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from clrepro.errors import UserError
from clrepro.files import write_bytes
from clrepro.paths import PACKAGE, bundle_root, project_root
from clrepro.runs.experiments import Plan

# What a wheel carries beside the source. pyproject.toml lists the same.
BUNDLE = [
    *("dvc.yaml", ".dvc/config", ".dvc/curves.json", ".dvc/.gitignore", ".dvcignore", ".gitignore"),
    *("params.yaml", "README.md", "LICENSE", "CITATION.cff", "docs", "notebooks", "papers"),
    *("plugins", "results", "figures"),
]


def reproduce(profile: str | None) -> int:
    root = project_root()
    if not (root / "params.yaml").exists():
        unpack(root)
    # A bad file fails here, without DVC's noise.
    wanted = Plan.read(profile).checked().params.profile
    if profile:
        set_profile(root / "params.yaml", wanted)
    if not (root / ".git").exists():
        _dvc(root, "config", "--local", "core.no_scm", "true")
    return _dvc(root, "repro")


def unpack(folder: Path) -> None:
    """Copy the pipeline, notebooks, results and source out of the installed package."""
    source = bundle_root()
    if taken := [name for name in [*BUNDLE, "src"] if (folder / name).exists()]:
        raise UserError(f"{folder} has no params.yaml, yet has {taken[0]}. Use an empty folder.")
    ignored = shutil.ignore_patterns("__pycache__", ".ipynb_checkpoints", "bundle", "datasets")
    shutil.copytree(PACKAGE, folder / "src" / "clrepro", ignore=ignored)
    (folder / ".dvc").mkdir(exist_ok=True)
    for name in BUNDLE:
        if (source / name).is_dir():
            shutil.copytree(source / name, folder / name, ignore=ignored)
        else:
            shutil.copyfile(source / name, folder / name)
    print(f"Copied the project to {folder}.", file=sys.stderr)


def set_profile(params: Path, profile: str) -> None:
    """`dvc repro` has no override flag. Changes that one word, and keeps the rest as it is."""
    before = params.read_bytes()
    after = re.sub(
        rb"(?m)^((?:\xef\xbb\xbf)?profile\s*:\s*\W?)\w+", rb"\g<1>" + profile.encode(), before
    )
    if after != before:
        write_bytes(params, after)
        print(f"params.yaml now says `profile: {profile}`, and stays so.", file=sys.stderr)


def _dvc(root: Path, *arguments: str) -> int:
    # Stages call `clrepro`: this environment's, activated or not, on the source that DVC watches.
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    command = [sys.executable, "-m", "dvc", *arguments]
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(root / "src")}
    return subprocess.run(command, cwd=root, env=environment).returncode
