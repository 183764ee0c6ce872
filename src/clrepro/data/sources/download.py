"""Downloads that get their final name only after passing a check."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import requests
import tenacity
from tqdm import tqdm

from clrepro.data.sources.faults import BadFile
from clrepro.redraw import redraw_seconds

TIMEOUTS = (10.0, 60.0)  # seconds to connect, and of silence once connected
TRIES = 10
PAUSE = 2.0  # seconds before the second try; later ones wait longer
HEADERS = {"User-Agent": "clrepro", "Accept-Encoding": "identity"}  # Zenodo refuses the default


def download[Content](urls: Sequence[str], path: Path, check: Callable[[Path], Content]) -> Content:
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
    path.touch()
    tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: _may_pass(error, path)),
        stop=tenacity.stop_after_attempt(TRIES),
        wait=tenacity.wait_exponential(PAUSE, max=30),
        reraise=True,
    )(_resume, url, path)


def _resume(url: str, path: Path) -> None:
    headers = HEADERS | ({"Range": f"bytes={size}-"} if (size := path.stat().st_size) else {})
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUTS) as response:
        response.raise_for_status()
        size *= response.status_code == requests.codes.partial  # else the server starts again
        total = size + int(response.headers.get("Content-Length", 0))
        options = {"unit": "B", "unit_scale": True, "leave": False, "initial": size, "total": total}
        with (
            path.open("ab" if size else "wb") as file,
            tqdm(desc=f"Downloading {path.name}", mininterval=redraw_seconds(), **options) as bar,
        ):
            for chunk in response.iter_content(2**16):
                bar.update(file.write(chunk))


def _may_pass(error: BaseException, path: Path) -> bool:
    """A busy server, or a transfer that broke. A host that was never reached is not tried again."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return error.response.status_code in (429, 500, 502, 503, 504)
    broke = requests.exceptions.ChunkedEncodingError | requests.exceptions.ReadTimeout
    return isinstance(error, broke) or (
        isinstance(error, requests.ConnectionError) and path.stat().st_size > 0
    )
