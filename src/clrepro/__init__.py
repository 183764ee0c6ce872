"""Replications of two continual-learning papers, HM and NCCL. See docs/reference.md."""

from clrepro.errors import UserError

# Lazy, so that `clrepro --help` is instant and reading results needs no torch.
lazy from clrepro.api import load_checkpoint, run
lazy from clrepro.comparison import compare
lazy from clrepro.methods.base import Method
lazy from clrepro.methods.replay import Replay
lazy from clrepro.report.frames import results

__all__ = ["Method", "Replay", "UserError", "compare", "load_checkpoint", "results", "run"]
