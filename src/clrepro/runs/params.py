"""The shape of params.yaml."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from clrepro.data.benchmarks import BENCHMARKS
from clrepro.data.catalog import REAL
from clrepro.errors import UserError, choose
from clrepro.settings.common import PROFILES
from clrepro.settings.strict import Strict, read_yaml, spelt, validate

MAX_SEEDS = 1000

Overrides = dict[str, Any]


def _a_count(given: Any) -> Any:
    if isinstance(given, list) or re.fullmatch(r"\d+( *(-|,|\.\.+) *\d+)+", str(given)):
        raise UserError(f"give a number of seeds, not '{given}': 5 means seeds 0 to 4.")
    return given


Seeds = Annotated[int, Field(ge=1, le=MAX_SEEDS), BeforeValidator(_a_count)]


class Slurm(Strict):
    partition: str | None = None
    account: str | None = None
    minutes: int = Field(default=240, ge=1)
    gpus: int = Field(default=0, ge=0, le=1)  # per run
    memory_gb: float | None = Field(default=8, gt=0)  # None sends no --mem
    parallel: int = Field(default=256, ge=1)
    max_queued: int | None = Field(default=None, ge=1)
    options: dict[str, str | int | bool] = Field(default_factory=dict)  # for sbatch, such as qos


class Execution(Strict):
    """Where runs execute. None of this changes a run's key."""

    executor: Literal["local", "slurm"] = "local"
    jobs: int | None = Field(default=None, ge=1, le=1024)  # None uses every core
    device: str = "auto"
    slurm: Slurm = Slurm()


class Reduction(Strict):
    """What an experiment changes in the demo."""

    seeds: Seeds | dict[str, Seeds] = 2
    settings: Overrides = Field(default_factory=dict)


class Experiment(Strict):
    benchmarks: dict[str, Overrides]  # a plain list stands for benchmarks with no settings
    methods: list[str] = Field(default_factory=list)  # "method" or "method/variant"
    seeds: Seeds | dict[str, Seeds] = 10  # one number, or one for each benchmark or label
    settings: Overrides = Field(default_factory=dict)  # a list of values is swept
    demo: Reduction = Reduction()

    @field_validator("benchmarks", mode="before")
    @classmethod
    def _from_list(cls, given: Any) -> Any:
        return {str(name): {} for name in given} if isinstance(given, list) else given

    def benchmark_names(self) -> list[str]:
        return [choose("benchmark", given, BENCHMARKS) for given in self.benchmarks]


class Search(Strict):
    """Methods that are tuned together, each on the same number of configurations."""

    benchmarks: list[str]
    axes: dict[str, list[str]]  # for each method, the settings to search
    values: dict[str, list[Any]] = Field(default_factory=dict)  # of axes that are no half decades
    apply: bool = True  # false only reports: the scores inform a choice made for all methods
    score: Literal["accuracy", "forgetting"] = "accuracy"
    configurations: int = Field(ge=1, le=200)
    most_configurations: int = Field(ge=1, le=200)  # while some winner lies on an edge
    seeds: Seeds = 1
    step_back: bool = False  # choose nothing next to a configuration that diverges on every seed
    tasks: int | None = None  # tunes only the runs with this many tasks
    settings: Overrides = Field(default_factory=dict)  # of the tuning runs
    start_from: str | None = None  # a benchmark whose tuned values are taken over

    @model_validator(mode="after")
    def _tunes_for_accuracy(self) -> Self:
        if self.apply and self.score == "forgetting":
            raise UserError("this would choose the settings that forget most. Add apply: false.")
        return self


class Variants(Strict):
    """The one part of params.yaml that `clrepro run` reads."""

    variants: dict[str, Overrides] = Field(default_factory=dict)

    @classmethod
    def of(cls, params: Any) -> dict[str, Overrides]:
        pairs = params.items() if isinstance(params, dict) else []
        given = {key: value for key, value in pairs if str(key).lower() == "variants"}
        return validate(cls, given, "params.yaml").variants

    @field_validator("variants", mode="before")
    @classmethod
    def _usable_in_file_names(cls, given: Any) -> Any:
        for label in given if isinstance(given, dict) else []:
            if not re.fullmatch(r"[\w-]+/[\w.-]+", str(label)):
                raise UserError(
                    f"name '{label}' as method/variant, in letters, digits and hyphens."
                )
        return (
            spelt("variant", given, map(str.lower, given))
            if isinstance(given, dict)
            else given or {}
        )


class Params(Variants):
    format: int = Field(default=1, ge=1, le=1)
    profile: str = "demo"
    seeds: Seeds | None = None
    skip: list[str] = Field(default_factory=list)
    retune: list[str] = Field(default_factory=list)
    reuse: bool = False
    settings: Overrides = Field(default_factory=dict)
    execution: Execution = Execution()
    experiments: dict[str, Experiment]
    tuning: dict[str, Search] = Field(default_factory=dict)

    @field_validator("profile")
    @classmethod
    def _exact_profile(cls, given: str) -> str:
        # DVC puts this word in paths as it is typed.
        if given != (profile := choose("profile", given, PROFILES)):
            raise UserError(f"write '{profile}' in lower case.")
        return profile

    @field_validator("skip", "retune", mode="before")
    @classmethod
    def _one_or_none(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given or []

    @field_validator("skip")
    @classmethod
    def _known_datasets(cls, given: list[str]) -> list[str]:
        return [choose("dataset", name, REAL) for name in given]

    @field_validator("settings", "tuning", mode="before")
    @classmethod
    def _left_empty(cls, given: Any) -> Any:
        return {} if given is None else given

    @model_validator(mode="after")
    def _known_searches(self) -> Self:
        self.retune[:] = [choose("search under retune", name, self.tuning) for name in self.retune]
        return self


def read_params(path: Path, profile: str | None = None) -> Params:
    params = validate(Params, read_yaml(path) or {}, path.name)
    if profile:
        return params.model_copy(update={"profile": choose("profile", profile, PROFILES)})
    return params
