"""Digests of what Python files compute: no comment, docstring, title or message counts."""

import ast
import hashlib
import json
import site
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from clrepro.paths import PACKAGE

# These find, name and keep things. What they decide is in a run's settings, or in no number.
BOOKKEEPING = {
    PACKAGE / f"{name}.py"
    for name in (
        *("errors", "files", "fingerprint", "paths", "plugins", "records", "settings/strict"),
        *("data/own", "data/prepare", "data/sources/download", "data/sources/faults"),
        *("runs/identity", "runs/spec", "runs/store"),
    )
}

Sources = dict[Path, bytes]


def checksum(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def digest(sources: Sources) -> str:
    return checksum(sorted(_parsed(source)[0] for source in sources.values()))[:16]


def with_imports(roots: Iterable[Path]) -> Sources:
    """These files, and all that they import of this package and of the user's own code."""
    found: Sources = {}
    pending = list(roots)
    while pending:
        if (file := pending.pop()) not in found and file not in BOOKKEEPING:
            found[file] = _as_imported(file) if file.is_relative_to(PACKAGE) else file.read_bytes()
            pending += _imported(file, _parsed(found[file])[1])
    return found


def note_imports() -> None:
    """A process goes on running the text that it imported, whatever is saved afterwards."""
    for name, module in list(sys.modules.items()):
        if name.startswith("clrepro.") and module.__file__:
            _as_imported(Path(module.__file__))


@cache
def _as_imported(file: Path) -> bytes:
    return file.read_bytes()


def _imported(file: Path, imports: list[tuple[int, str]]) -> Iterator[Path]:
    for level, name in imports:
        parts = name.split(".")
        if parts[0] == "clrepro":
            yield from _our_module(name)
        elif not file.is_relative_to(PACKAGE):
            folders = [file.parent, *_own_folders(Path.cwd(), *sys.path)]
            for root in [file.parents[level - 1]] if level else folders:
                for stem in (root.joinpath(*parts[:end]) for end in range(1, len(parts) + 1)):
                    yield from filter(Path.is_file, [Path(f"{stem}.py"), stem / "__init__.py"])


@cache
def _our_module(name: str) -> list[Path]:
    file = PACKAGE.parent.joinpath(*name.split(".")).with_suffix(".py")
    # Compare spellings: on some file systems the class Stream would match stream.py.
    return [file] if file.is_file() and file.stem.islower() else []


@cache
def _own_folders(here: Path, *entries: str) -> list[Path]:
    """Where Python looks for modules, less the installed libraries."""
    libraries = [sys.prefix, sys.base_prefix, site.getusersitepackages()]
    folders = (here / entry for entry in entries)
    return [folder for folder in folders if not any(map(folder.is_relative_to, libraries))]


@cache
def _parsed(source: bytes) -> tuple[str, list[tuple[int, str]]]:
    """A file's meaning, and the names that it may import, each with its number of leading dots."""
    try:
        tree = ast.parse(source)
    except SyntaxError, ValueError:
        return source.hex(), []  # importing it will name the fault
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            inside = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
            imports += [(node.level, name) for name in [node.module, *inside] if name]
    return checksum(_meaning(tree)), imports


def _meaning(node: Any) -> Any:
    """As `ast.dump`, but the same in every version of Python."""
    if isinstance(node, list):
        return [_meaning(item) for item in node if not _is_wording(item)]
    if isinstance(node, ast.Raise):
        return "raise"
    if isinstance(node, ast.AST):
        fields = {name: _meaning(value) for name, value in ast.iter_fields(node)}
        fields.pop("is_lazy", None)  # new in Python 3.15
        return [type(node).__name__, {k: v for k, v in fields.items() if v not in ("None", [])}]
    return repr(node)


def _is_wording(node: Any) -> bool:
    match node:
        case ast.Expr(ast.Constant()) | ast.keyword("title", ast.Constant()):
            return True
        case ast.Assign([ast.Name("title")], ast.Constant()):
            return True
        case ast.Expr(ast.Call(ast.Name("print") | ast.Attribute(ast.Name("log")))):
            return True
    return False
