"""A user's own methods, models and datasets, found by name under plugins/ in the project."""

import re
import sys
import traceback
import unicodedata
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from clrepro.errors import UserError
from clrepro.paths import project_root

SUFFIXES = {"methods": ".py", "models": ".py", "datasets": ".npz"}

_loaded: dict[Path, tuple[bytes, ModuleType]] = {}


def found(kind: str) -> dict[str, Path]:
    """By name: `My_Method.py` is "my-method". A dataset may also be a folder."""
    plugins: dict[str, Path] = {}
    for path in sorted((project_root() / "plugins" / kind).glob("[!._]*")):
        if path.suffix.lower() == SUFFIXES[kind] or (kind == "datasets" and path.is_dir()):
            name = _slug(path.name if path.is_dir() else path.stem)
            if plugins.setdefault(name, path) != path:
                raise UserError(f"{plugins[name]} and {path} are both '{name}'. Rename one.")
    return plugins


def load(path: Path) -> ModuleType:
    """Import a file, again if it has been edited, as it may be while a notebook is open."""
    source = path.read_bytes()
    if path not in _loaded or _loaded[path][0] != source:
        spec = spec_from_file_location(f"clrepro_{path.parent.name}_{path.stem}", path)
        assert spec
        module = sys.modules[spec.name] = module_from_spec(spec)
        try:
            exec(compile(source, path, "exec"), vars(module))
        except Exception as error:
            lines = [
                f.lineno
                for f in traceback.extract_tb(error.__traceback__)
                if f.filename == str(path)
            ]
            where = f"{path}, line {lines[-1]}" if lines else path
            raise UserError(f"{where}: {error!r}. Fix the file, or move it away.") from None
        _loaded[path] = source, module
    return _loaded[path][1]


def _slug(name: str) -> str:
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c)
    )
    return re.sub(r"[\W_]+", "-", letters.lower()).strip("-")
