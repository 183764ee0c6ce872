"""A user's own methods, models and datasets, found by name under plugins/ in the project."""

import re
import sys
import traceback
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

from clrepro.errors import UserError
from clrepro.fingerprint import Sources, with_imports
from clrepro.paths import PACKAGE, bundle_root, project_root, workspace_root

SUFFIXES = {"methods": ".py", "models": ".py", "datasets": ".npz"}

_loaded: dict[Path, tuple[Sources, ModuleType]] = {}
_pins: list[set[Path]] = []


def found(kind: str) -> dict[str, Path]:
    """By name: `My_Method.py` is "my-method". A dataset may also be a folder."""
    root = workspace_root() if kind == "datasets" else project_root()
    root = root if kind == "datasets" or (root / "plugins").is_dir() else bundle_root()
    plugins: dict[str, Path] = {}
    for path in sorted((root / "plugins" / kind).glob("[!._]*")):
        if path.suffix.lower() == SUFFIXES[kind] or (kind == "datasets" and path.is_dir()):
            name = _slug(path.name if path.is_dir() else path.stem)
            if plugins.setdefault(name, path) != path:
                raise UserError(f"{plugins[name]} and {path} are both '{name}'. Rename one.")
    return plugins


def load(path: Path) -> tuple[Sources, ModuleType]:
    """Import a file and its helpers, again if any has been edited. Gives the texts that ran."""
    while not any(path in pins for pins in _pins) and (
        path not in _loaded or _loaded[path][0] != with_imports([path])
    ):
        sources = with_imports([path])
        _loaded[path] = sources, _execute(path, sources)
    for pins in _pins:
        pins.add(path)
    return _loaded[path]


@contextmanager
def pinned() -> Iterator[None]:
    """Inside the block, a plugin stays as it was at its first use."""
    _pins.append(set())
    try:
        yield
    finally:
        _pins.pop()


def own_files() -> set[Path]:
    """Every file of the user's that a plugin has brought in."""
    files = (file for sources, _ in _loaded.values() for file in sources)
    return {file for file in files if not file.is_relative_to(PACKAGE)}


def _execute(path: Path, sources: Sources) -> ModuleType:
    helpers = {file for file in sources if file != path and not file.is_relative_to(PACKAGE)}
    beside = {file.stem for file in helpers if file.parent == path.parent}
    for name, known in list(sys.modules.items()):
        file = getattr(known, "__dict__", {}).get("__file__")
        if (
            helpers
            and file
            and Path(file) in (helpers | own_files() if name in beside else helpers)
        ):
            del sys.modules[name]
    if str(path.parent) in sys.path:
        sys.path.remove(str(path.parent))
    # After the libraries, so that a plugin may share a name with one; before other plugin folders.
    others = [i for i, entry in enumerate(sys.path) if Path(entry).parent.name == "plugins"]
    sys.path.insert(min(others, default=len(sys.path)), str(path.parent))
    invalidate_caches()
    loader = SourceFileLoader(f"clrepro_{path.parent.name}_{path.stem}", str(path))
    module = module_from_spec(ModuleSpec(loader.name, loader))
    module.__file__, sys.modules[module.__name__] = str(path), module
    # Cached bytecode would miss an edit of the same length within the same second.
    writing, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(sources[path], path, "exec"), vars(module))
        for name in beside - {"__init__"}:  # now, in case a function imports it after an edit
            import_module(name)
    except Exception as error:
        raise UserError(_blame(error, path, sources)) from None
    finally:
        sys.dont_write_bytecode = writing
    return module


def _blame(error: Exception, path: Path, sources: Sources) -> str:
    for file, source in sources.items():
        if isinstance(error, SyntaxError) and "\ufffd" in source.decode(errors="replace"):
            return f"{file} is not UTF-8 text. Save it as UTF-8."
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        f for f in frames if Path(f.filename) in sources and PACKAGE not in Path(f.filename).parents
    ]
    where = f"{own[-1].filename}, line {own[-1].lineno}" if own else path
    return f"{where}: {type(error).__name__}: {error}. Fix the file, or move it away."


def _slug(name: str) -> str:
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c)
    )
    return re.sub(r"[\W_]+", "-", letters.lower()).strip("-")
