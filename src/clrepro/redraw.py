"""How often a progress bar is drawn."""

import sys


def redraw_seconds() -> float:
    """A log file keeps every drawing, and so wants few."""
    return 0.5 if "ipykernel" in sys.modules or sys.stderr.isatty() else 20
