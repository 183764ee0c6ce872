"""The settings that every run has. Each method adds its own in its file."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from clrepro import plugins
from clrepro.errors import UserError, choose
from clrepro.settings.strict import Strict

MAX_TASKS = 1000
MODELS = ("mlp", "cnn", "resnet", "pretrained")

Count = Annotated[int, Field(ge=1, le=1_000_000)]
Rate = Annotated[float, Field(gt=0, le=1e30)]
Weight = Annotated[float, Field(ge=0, le=1e30)]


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
    plain_first: bool = False  # leave the first task untransformed, as in HM's Fig. 3
    evaluate: Literal["seen", "all", "final"] = "seen"
    # The network
    model: str = "mlp"
    width: int = Field(
        default=50, ge=1, le=4096
    )  # hidden units, or a ResNet's first-stage channels
    depth: int = Field(default=4, ge=1, le=32)  # the MLP's hidden layers; reading H1
    init: Literal["default", "paddle"] = "default"  # the network's own, or PaddlePaddle's
    statistics: Literal["running", "recomputed"] = "running"  # BatchNorm's, at a task's end
    # SGD
    lr: Rate = 0.05
    batch_size: Count = 100
    epochs: int = Field(default=1, ge=1, le=1000)
    steps: int = Field(default=1, ge=1, le=1000)  # updates per incoming batch

    @field_validator("class_order", mode="before")
    @classmethod
    def _natural_or_seed(cls, given: object) -> object:
        word = str(given).strip().lower()
        if given is not None and word != "natural" and not word.isdecimal():
            raise UserError(f"expected natural, a whole number or null, got {given!r}")
        return given and word

    @field_validator("model")
    @classmethod
    def _known_model(cls, given: str) -> str:
        return (
            given
            if given in MODELS
            else choose("value", given, [*MODELS, *plugins.found("models")])
        )
