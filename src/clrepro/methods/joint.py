"""One model on the shuffled union of all tasks. The papers differ in name and number of epochs."""

from clrepro.methods.base import Method


class MultiTask(Method):
    title = "Multi-task"
    joint = True


class Offline(Method):
    title = "Offline"
    joint = True
