"""Replications of two continual-learning papers, HM and NCCL. See docs/reference.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from clrepro.errors import UserError

if TYPE_CHECKING:
    from clrepro.api import load_checkpoint, run
    from clrepro.comparison import compare
    from clrepro.methods.base import Method
    from clrepro.methods.replay import Replay
    from clrepro.report.frames import results

__all__ = ["Method", "Replay", "UserError", "compare", "load_checkpoint", "results", "run"]

# Imported on first use, so that `clrepro --help` is instant and reading results needs no torch.
_HOMES = {"Method": "methods.base", "Replay": "methods.replay", "results": "report.frames"}
_HOMES |= {"run": "api", "load_checkpoint": "api", "compare": "comparison"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'clrepro' has no attribute '{name}'")
    return getattr(import_module(f"clrepro.{_HOMES[name]}"), name)
