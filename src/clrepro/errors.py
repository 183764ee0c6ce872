"""Errors that a user can put right."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class UserError(ValueError):
    """Names a cause and a remedy, and is shown without a traceback."""

    def _render_traceback_(self) -> list[str]:
        # IPython's hook, so that a notebook shows the message alone.
        return [f"error: {self}"]


def choose(kind: str, given: object, choices: Iterable[str]) -> str:
    """Return the choice that `given` spells, in any case, or fail naming the nearest one."""
    options = {choice.lower(): choice for choice in choices}
    spelling = str(given).strip().lower()
    if spelling in options:
        return options[spelling]
    nearest = get_close_matches(spelling, options, n=1, cutoff=0.5)
    hint = f"Did you mean '{options[nearest[0]]}'? " if nearest else ""
    raise UserError(f"unknown {kind} '{given}'. {hint}Choose from: {', '.join(options.values())}.")


def some(names: Sequence[str], most: int = 8) -> str:
    """The first few, for a message."""
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
