"""A digest of the code behind a run, so that an edit reruns only the runs that it can change."""

import ast
import hashlib
import inspect
from functools import cache
from pathlib import Path

from clrepro import plugins
from clrepro.methods import NAMES, method_class
from clrepro.paths import PACKAGE
from clrepro.settings.common import MODELS

LOOP = PACKAGE / "train.py"


def code_digest(method: str, model: str) -> str:
    """Covers the loop, the method's file, a user's model, and each module of ours they import."""
    own = [plugins.found("methods")[method]] if method not in NAMES else []
    own += [plugins.found("models")[model]] if model not in MODELS else []
    # A user's files are read each time, because they are edited while a notebook is open.
    texts = [file.read_text(encoding="utf-8") for file in own]
    bases = (Path(inspect.getfile(cls)) for cls in method_class(method).__mro__[:-1])
    ours = _digest_with_imports(LOOP, *(file for file in bases if file.is_relative_to(PACKAGE)))
    return _digest([ours, *texts])


@cache
def _digest_with_imports(*roots: Path) -> str:
    files, pending = set(), list(roots)
    while pending:
        if (file := pending.pop()) not in files:
            files.add(file)
            pending += _imports(file)
    return _digest(sorted(file.read_text(encoding="utf-8") for file in files))


def _digest(texts: list[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]


@cache
def _imports(file: Path) -> list[Path]:
    names = [
        name
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("clrepro")
        for name in (str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names))
    ]
    paths = (PACKAGE.parent / f"{name.replace('.', '/')}.py" for name in names)
    # Compare spellings: on some file systems the class Stream would match stream.py.
    return [path for path in paths if path.is_file() and path.stem.islower()]
