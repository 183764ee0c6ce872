"""Where a result came from: commit, versions and hardware."""

import platform
import subprocess
from functools import cache
from importlib.metadata import version

from clrepro.paths import PACKAGE


@cache
def commit() -> str | None:
    """The package's commit, with "-dirty" if its source is edited; None outside a checkout."""
    try:
        _git("ls-files", "--error-unmatch", "train.py")
        return _git("rev-parse", "HEAD") + ("-dirty" if _git("status", "--porcelain", ".") else "")
    except (OSError, subprocess.CalledProcessError):
        return None


@cache
def versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("clrepro", "torch", "numpy", "scipy")}
    return {"python": platform.python_version()} | packages


def _git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", *arguments]
    done = subprocess.run(command, cwd=PACKAGE, capture_output=True, text=True, check=True)
    return done.stdout.strip()
