"""Experience replay: a step on CE(incoming) + CE(replay), which is all that `Replay` does."""

from clrepro.methods.replay import Replay


class ER(Replay):
    title = "ER"
