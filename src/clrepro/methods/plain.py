"""Plain SGD, with nothing against forgetting: task after task, or on the union of all tasks."""

from clrepro.methods.base import Method


class Single(Method):
    title = "Single"


class MultiTask(Method):
    title = "Multi-task"
    joint = True


class Offline(Method):
    """Multi-task, by NCCL's name and with its number of epochs."""

    title = "Offline"
    joint = True
