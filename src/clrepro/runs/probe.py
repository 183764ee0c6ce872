"""Measure how fast this machine trains and evaluates a run's network."""

import time
from collections.abc import Callable

import numpy as np
import torch

from clrepro.data.samples import Samples
from clrepro.data.transforms import Permutation, Transform
from clrepro.runs.compute import build_method
from clrepro.runs.devices import hardware, pick_device, repeatable, safe_kernels
from clrepro.runs.spec import RunSpec, applicable, resolve
from clrepro.runs.work import Speed

SMALL, LARGE = 4, 40
SECONDS = 0.1  # spent on each timing, at least


def measure(spec: RunSpec, device_setting: str) -> Speed:
    """Time plain SGD on random images, at two batch sizes."""
    device = pick_device(device_setting)
    plain = resolve(spec.benchmark, "single", spec.profile, applicable("single", spec.settings))
    with repeatable():
        model = build_method(plain, device).model
        images = torch.randint(256, (LARGE, *spec.facts.shape), dtype=torch.uint8, device=device)
        rows = torch.arange(LARGE, device=device)
        pixels = np.arange(images[0, 0].numel())
        transform = Transform() if model.head_size else Permutation(pixels, device)
        data = Samples(images, rows, torch.zeros_like(rows), 0, transform)

        def step(size: int) -> float:
            model.descend(model.gradient(data.take(rows[:size])), 1e-6)
            return float(model.theta.dot(model.theta))

        with safe_kernels(model.network.parameters()):
            small, large = _time(lambda: step(SMALL)), _time(lambda: step(LARGE))
            evaluated = _time(lambda: model.accuracy(data)) / LARGE
    per_sample = max(0, large - small) / (LARGE - SMALL)
    return Speed(max(0, small - SMALL * per_sample), per_sample, min(evaluated, per_sample / 2))


def this_hardware(device_setting: str) -> str:
    return hardware(pick_device(device_setting))


def _time(action: Callable[[], float]) -> float:
    action()
    started, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < SECONDS or not calls:
        action()
        calls += 1
    return elapsed / calls
