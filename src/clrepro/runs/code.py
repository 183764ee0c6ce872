"""A digest of the code behind a run, so that an edit reruns only the runs that it can change."""

import ast
import hashlib
import inspect
from functools import cache
from pathlib import Path

from clrepro.methods import method_class

PACKAGE = Path(__file__).parent.parent
LOOP = PACKAGE / "train.py"


@cache
def code_digest(method: str) -> str:
    """Covers the loop, the method's file, and every module of ours that either imports."""
    files: set[Path] = set()
    pending = [LOOP, Path(inspect.getfile(method_class(method)))]
    while pending:
        if (file := pending.pop()) not in files:
            files.add(file)
            pending += _imports(file)
    texts = sorted(file.read_text(encoding="utf-8") for file in files)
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
