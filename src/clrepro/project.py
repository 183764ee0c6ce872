"""Run DVC on the project, as `clrepro repro` and `make repro` do."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

from clrepro.files import write_bytes
from clrepro.paths import project_root
from clrepro.runs.plan import Plan


def reproduce(profile: str | None) -> int:
    root = project_root()
    wanted = Plan.read(profile).params.profile  # a bad file fails here, without DVC's noise
    if profile:
        set_profile(root / "params.yaml", wanted)
    if not (root / ".git").exists():
        _dvc(root, "config", "--local", "core.no_scm", "true")
    return _dvc(root, "repro")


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
    # Stages call `clrepro`, which must be this environment's even if it is not activated.
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    command = [sys.executable, "-m", "dvc", *arguments]
    return subprocess.run(command, cwd=root, env=os.environ | {"PATH": path}).returncode
