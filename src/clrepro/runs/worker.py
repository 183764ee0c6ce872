"""What a worker process or a cluster job runs."""

import errno
import traceback
from dataclasses import dataclass
from typing import Literal

from filelock import Timeout

from clrepro.errors import UserError
from clrepro.runs.store import Entry


@dataclass(frozen=True)
class Outcome:
    state: Literal["done", "busy", "failed"]
    cause: str = ""


def attempt(entry: Entry, device: str, slot: int = 0, wait: bool = True) -> Outcome:
    """Never raises, so that one run's crash leaves the others going."""
    from clrepro.runs.compute import compute

    try:
        compute(entry, device, slot, wait)
    except Timeout:
        return Outcome("busy")
    except UserError as error:
        return Outcome("failed", str(error))
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return Outcome(
                "failed", f"the disk that holds {entry.folder} is full. Free some space."
            )
        return Outcome("failed", traceback.format_exc())
    return Outcome("done")
