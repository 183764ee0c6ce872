"""Single: plain SGD through the sequence, with nothing against forgetting."""

from clrepro.methods.base import Method


class Single(Method):
    title = "Single"
