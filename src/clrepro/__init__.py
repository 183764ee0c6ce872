"""Replications of two continual-learning papers, HM and NCCL. See docs/reference.md."""

from typing import TYPE_CHECKING, Any

from clrepro.errors import UserError

if TYPE_CHECKING:
    from clrepro.api import Method, load_checkpoint, run

__all__ = ["Method", "UserError", "load_checkpoint", "run"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `clrepro --help` answers at once.
    if name in __all__:
        from clrepro import api

        return getattr(api, name)
    raise AttributeError(f"module 'clrepro' has no attribute '{name}'")
