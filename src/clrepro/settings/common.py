"""The settings that every run has. Each method adds its own in its file."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator

from clrepro import plugins
from clrepro.errors import UserError, choose
from clrepro.settings.strict import Strict

MAX_TASKS = 1000
MODELS = ("mlp", "cnn", "resnet", "pretrained")
PROFILES = ("demo", "paper")
# A plugin written for the first release may have a setting of its own by one of these names.
LATER_SETTINGS = {
    *("class_order", "scenario", "pixels", "evaluate_every", "init", "statistics"),
    *("optimizer", "momentum", "weight_decay", "augment", "crop_padding", "average"),
}

Count = Annotated[int, Field(ge=1, le=1_000_000)]
Rate = Annotated[float, Field(gt=0, le=1e30)]
Weight = Annotated[float, Field(ge=0, le=1e30)]
Decay = Annotated[float, Field(ge=0, lt=1)]


class CommonSettings(Strict):
    # The stream
    tasks: int = Field(default=10, ge=1, le=MAX_TASKS)
    samples: Count | None = None  # training samples per task; None takes all
    test_samples: Count | None = None
    stream: Literal["test", "tuning", "meta"] = "test"
    block: Count | None = None  # BPERM's block side, in pixels
    max_angle: int | None = Field(default=None, ge=3, le=359)  # ROTA; reading H8
    classes_per_task: int = Field(default=5, ge=2, le=1000)  # on the split benchmarks
    # "natural", or the seed of a shuffle; None takes the benchmark's own order
    class_order: Literal["natural"] | Annotated[int, Field(ge=0, lt=2**32)] | None = None
    scenario: Literal["task", "domain", "class"] = "task"
    plain_first: bool = False  # leave the first task untransformed, as in HM's Fig. 3
    pixels: Literal["unit", "standardised"] = "unit"
    evaluate: Literal["seen", "all", "final"] = "seen"
    evaluate_every: Count | None = None  # batches between evaluations within a task
    # The network
    model: str = "mlp"
    width: int = Field(default=50, ge=1, le=4096)  # hidden units, or a ResNet's first channels
    depth: int = Field(default=4, ge=1, le=32)  # the MLP's hidden layers; reading H1
    init: Literal["default", "paddle"] = "default"  # the network's own, or PaddlePaddle's
    statistics: Literal["running", "recomputed"] = "running"  # BatchNorm's, at a task's end
    # The step
    lr: Rate = 0.05
    batch_size: Count = 100
    epochs: int = Field(default=1, ge=1, le=1000)
    steps: int = Field(default=1, ge=1, le=1000)  # updates per incoming batch
    optimizer: Literal["sgd", "adam"] = "sgd"
    momentum: Decay = 0.0
    weight_decay: Weight = 0.0
    augment: Literal["none", "crop-flip"] = "none"
    crop_padding: int = Field(default=4, ge=0, le=64)
    average: Decay | None = None  # of the running mean of the weights that evaluation uses

    @property
    def plain_sgd(self) -> bool:
        return self.optimizer == "sgd" and not (self.momentum or self.weight_decay)

    @classmethod
    def taken_over(cls) -> set[str]:
        """The later settings that a plugin declares itself. They are its own to act on."""
        theirs = (kind for kind in cls.__mro__ if not kind.__module__.startswith("clrepro."))
        return {name for kind in theirs for name in getattr(kind, "__annotations__", ())} & (
            LATER_SETTINGS
        )

    def for_the_loop(self) -> Self:
        fields = CommonSettings.model_fields
        return self.model_copy(update={name: fields[name].default for name in self.taken_over()})

    @field_validator("class_order", mode="before")
    @classmethod
    def _natural_or_seed(cls, given: object) -> object:
        word = str(given).strip().lower()
        if given is None or "class_order" in cls.taken_over():
            return given
        if word != "natural" and not word.isdecimal():
            raise UserError(f"expected natural, a whole number or null, got {given!r}")
        return word

    @field_validator("model")
    @classmethod
    def _known_model(cls, given: str) -> str:
        if given in MODELS:
            return given
        return choose("value", given, [*MODELS, *plugins.found("models")])
