"""Which code makes a run, and whether code and protocols are still the released ones."""

import inspect
import platform
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from clrepro import plugins
from clrepro.data.benchmarks import BENCHMARKS
from clrepro.data.catalog import OWN
from clrepro.files import read_json, write_json
from clrepro.fingerprint import Sources, checksum, digest, with_imports
from clrepro.methods import BUILT_IN, every_method, method_class
from clrepro.paths import PACKAGE
from clrepro.records import Record
from clrepro.runs.spec import protocols
from clrepro.settings.common import MODELS

SEAL = Path(__file__).with_name("released.json")  # `make seal` writes it


def code_digest(method: str, model: str = "mlp") -> str:
    """Covers compute.py, the method, a user's model, and all that they import."""
    return digest(_sources(method, model))


def origin(method: str, model: str) -> dict[str, Any]:
    """For a record's provenance. The commit ends in "-dirty" if it does not hold this code."""
    own = [file for file in _sources(method, model) if not file.is_relative_to(PACKAGE)]
    commit = _commit()
    if commit and not commit.endswith("-dirty") and not all(map(_committed, own)):
        commit += "-dirty"
    return {"commit": commit, "code": code_digest(method, model), "versions": versions()}


def seal() -> dict[str, dict[str, str]]:
    """Digests of the protocols, and of the code for which the published records hold."""
    return {
        "protocols": {
            name: _protocol_digest(name)
            for name, b in BENCHMARKS.items()
            if not b.dataset.startswith(OWN)
        },
        "code": {name: code_digest(name) for name in every_method()},
    }


def write_seal() -> None:
    write_json(SEAL, seal())


def protocol_is_edited(benchmark: str) -> bool:
    """No paper has a protocol for a user's own dataset."""
    if BENCHMARKS[benchmark].dataset.startswith(OWN):
        return False
    return read_json(SEAL)["protocols"][benchmark] != _protocol_digest(benchmark)


def code_has_changed(record: Record) -> bool:
    """Since the record was made, and other than in a release."""
    method, model = record["method"], record["settings"]["model"]
    if record["provenance"].get("code") == code_digest(method, model):
        return False
    return model not in MODELS or read_json(SEAL)["code"].get(method) != code_digest(method)


@cache
def versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("clrepro", "torch", "numpy", "scipy")}
    return {"python": platform.python_version()} | packages


def _protocol_digest(benchmark: str) -> str:
    layers = [layer.model_dump(exclude={"benchmarks"}) for layer in protocols().of(benchmark)]
    return checksum([layers, protocols().experiments])[:16]


def _sources(method: str, model: str) -> Sources:
    kinds = (
        kind for kind in method_class(method).__mro__ if kind.__module__.startswith("clrepro.")
    )
    sources = dict(_ours(*(Path(inspect.getfile(kind)) for kind in kinds)))
    if method not in BUILT_IN:
        sources |= plugins.load(plugins.found("methods")[method])[0]
    if model not in MODELS:
        sources |= plugins.load(plugins.found("models")[model])[0]
    return sources


@cache
def _ours(*files: Path) -> Sources:
    return with_imports([PACKAGE / "runs" / "compute.py", *files])


@cache
def _commit() -> str | None:
    if not _git(PACKAGE, "ls-files", "train.py"):
        return None
    return _git(PACKAGE, "rev-parse", "HEAD") + "-dirty" * bool(_git(PACKAGE, "status", "-s", "."))


def _committed(file: Path) -> bool:
    tracked = _git(file.parent, "ls-files", file.name)
    return bool(tracked) and not _git(file.parent, "status", "-s", file.name)


def _git(folder: Path, *arguments: str) -> str:
    command = ["git", "--no-optional-locks", *arguments]
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout.strip()
    except OSError:  # Git is not installed
        return ""
