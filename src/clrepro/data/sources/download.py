"""Downloads that get their final name only after passing a check."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from pooch import HTTPDownloader
from tqdm import tqdm

from clrepro.data.sources.faults import BadFile

TIMEOUTS = (10.0, 60.0)  # seconds to connect, and of silence once connected

Content = TypeVar("Content")


def download(urls: Sequence[str], path: Path, check: Callable[[Path], Content]) -> Content:
    """Keep the first mirror's file that `check` accepts, and return what `check` made of it."""
    failures = []
    for url in urls:
        try:
            with staged(path) as partial:
                _transfer(url, partial)
                return check(partial)
        except BadFile as fault:
            failures.append(f"the file at {url} {fault.problem}")
        except OSError as error:  # the base of every error that requests raises
            failures.append(f"fetching {url} failed ({error})")
    raise BadFile(path, f"is missing and could not be downloaded: {'; '.join(failures)}")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a namesake of `path` in a scratch folder, and move it in if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{path.name}.", suffix=".partial", dir=path.parent) as scratch:
        partial = Path(scratch, path.name)
        yield partial
        partial.replace(path)


def _transfer(url: str, path: Path) -> None:
    # pooch sets the real total, but ignores a bar that starts without one.
    with tqdm(
        desc=f"Downloading {path.name}", total=1, unit="B", unit_scale=True, leave=False
    ) as bar:
        HTTPDownloader(progressbar=bar, chunk_size=2**16, timeout=TIMEOUTS)(url, path, None)
