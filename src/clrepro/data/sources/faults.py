"""What is wrong with a data file, and how that reaches the user."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from clrepro.errors import UserError


class BadFile(Exception):
    """`problem` completes a sentence that starts with the file's path."""

    def __init__(self, path: Path | str, problem: str) -> None:
        super().__init__(f"{path} {problem}")
        self.problem = problem


@contextmanager
def advising(dataset: str, remedy: str) -> Iterator[None]:
    """Turn a fault met while loading `dataset` into a `UserError` that gives the ways out."""
    try:
        yield
    except (BadFile, OSError) as fault:
        skip = f"To go on without it, list {dataset} under `skip:` in params.yaml"
        raise UserError(f"{str(fault).rstrip('.')}.\n{remedy}.\n{skip}.") from fault


@contextmanager
def decoding(path: Path | str, kind: str) -> Iterator[None]:
    """Blame `path` for a failure in the block: decoders raise all sorts of errors on bad input."""
    try:
        yield
    except BadFile, MemoryError:
        raise
    except Exception as error:
        raise BadFile(path, f"cannot be read as {kind} ({error})") from error


def refuse_web_page(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(512).lower()
    if b"<html" in start or b"<!doctype html" in start:
        raise BadFile(path, "is a web page, not the data")


def checksum(path: Path, algorithm: str = "md5") -> str:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return digest.hexdigest()


def verify(path: Path, expected: str, algorithm: str = "md5", origin: Path | None = None) -> None:
    """`origin` is the archive to blame, if `path` was unpacked from one."""
    found = checksum(path, algorithm)
    if found != expected:
        refuse_web_page(origin or path)
        evidence = f"the {algorithm} of {path.name} is {found}, not {expected}"
        raise BadFile(origin or path, f"is damaged or cut off ({evidence})")
