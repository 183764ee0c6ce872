"""Writes that either happen whole or leave nothing behind."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def write_bytes(path: Path, content: bytes) -> None:
    partial = _partial(path)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise _naming(path, error) from None
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    write_bytes(path, (json.dumps(value, indent=indent, allow_nan=False) + "\n").encode())


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `folder` if the block succeeds."""
    partial = _partial(folder)
    partial.mkdir()
    try:
        yield partial
        shutil.rmtree(folder, ignore_errors=True)
        partial.replace(folder)
    except OSError as error:
        raise _naming(folder, error) from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def stage_output(folder: Path) -> Iterator[Path]:
    """As `replacing_folder`, but never empty, which DVC would warn of."""
    with replacing_folder(folder) as partial:
        yield partial
        if not any(partial.iterdir()):
            (partial / ".keep").touch()


def _partial(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")


def _naming(path: Path, error: OSError) -> OSError:
    """A failed write names no file, or only the partial one."""
    if error.filename and ".partial" not in str(error.filename):
        return error
    return OSError(error.errno, f"cannot write {path} ({error.strerror or error})")
