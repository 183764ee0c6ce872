"""How much work a run is, in gradient calls and samples."""

from dataclasses import dataclass

from clrepro.data.benchmarks import BENCHMARKS
from clrepro.methods import method_class
from clrepro.runs.spec import RunSpec


@dataclass(frozen=True)
class Work:
    calls: float
    trained: float
    evaluated: float


@dataclass(frozen=True)
class Speed:
    """Seconds for each part of `Work`."""

    call: float
    trained: float
    evaluated: float

    def seconds(self, work: Work) -> float:
        return (
            work.calls * self.call + work.trained * self.trained + work.evaluated * self.evaluated
        )


def work_of(spec: RunSpec) -> Work:
    s, method = spec.typed_settings(), method_class(spec.method)
    train, test = BENCHMARKS[spec.benchmark].samples(s, spec.facts)
    batches = s.tasks * s.epochs * train / s.batch_size
    passes = method.passes(s)
    evaluations = {"seen": s.tasks * (s.tasks + 1) / 2, "all": s.tasks**2, "final": s.tasks}
    evaluated = 0 if s.stream == "meta" else evaluations["final" if method.joint else s.evaluate]
    return Work(batches * len(passes), batches * sum(passes), evaluated * test)


def weight(spec: RunSpec) -> float:
    """A run's rough share of a progress bar; `clrepro plan` measures instead."""
    channels, height, width = spec.facts.shape
    model = spec.settings["model"]
    per_pixel = spec.settings["width"] if model == "mlp" else 3000 if model == "cnn" else 10_000
    sample = channels * height * width * per_pixel
    return Speed(20 * sample, sample, sample / 3).seconds(work_of(spec))
