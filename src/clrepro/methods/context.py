"""What a method may know of its run. There is no way from here to test data."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from clrepro.data.draws import generator
from clrepro.data.samples import Batch, Samples
from clrepro.data.transforms import crop_and_flip
from clrepro.methods.memory import Memory
from clrepro.models.fast.mlp import MLPLearner
from clrepro.models.learner import Learner
from clrepro.models.networks import MLP, backbone
from clrepro.models.resnet import ResNet18
from clrepro.settings.common import MODELS, CommonSettings


@dataclass
class Context:
    settings: CommonSettings
    shape: tuple[int, int, int]
    outputs: int
    head_size: int | None = None
    seed: int = 0
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    pretrained: Path | None = None
    meta_task: Callable[[int], Samples] | None = None  # only meta-training may revisit tasks
    upstream: dict[str, Any] | None = None  # the final state of the method's prerequisite

    @contextmanager
    def seeded(self, *labels: int | str) -> Iterator[None]:
        """Seed every global generator inside the block, and leave the caller's as they were."""
        rng = generator(self.seed, self.settings.stream, *labels)
        gpus = [self.device.index or 0] if self.device.type == "cuda" else []
        sources = [torch.default_generator, *(torch.cuda.default_generators[i] for i in gpus)]
        python_state, numpy_state = random.getstate(), np.random.get_state()
        try:
            with torch.random.fork_rng(devices=gpus):
                for source in sources:
                    source.manual_seed(int(rng.integers(2**63)))
                seeds = generator(self.seed, self.settings.stream, "global", *labels)
                random.seed(int(seeds.integers(2**32)))
                np.random.seed(seeds.integers(2**32))
                yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)

    def network(self, index: int = 0, adapt: Callable[[nn.Module], nn.Module] | None = None) -> Any:
        """The seed's `index`-th fresh backbone, equal for every method before `adapt`."""
        with self.seeded("weights", index):
            network = backbone(self.settings, self.shape, self.outputs)
            if self.pretrained and isinstance(network, ResNet18):
                network.load_all_but_head(self.pretrained)
            return (adapt(network) if adapt else network).to(self.device)

    def learner(self, network: nn.Module, kind: type[Learner] = Learner) -> Any:
        s = self.settings
        if type(network) is MLP and self.head_size is None and s.augment == "none":
            return MLPLearner(network)
        # A user's network may call .view() on its activations, which channels-last would break.
        learner = kind(network, self.head_size, channels_last=s.model in MODELS)
        if s.augment == "crop-flip":
            learner.augment = partial(crop_and_flip, padding=s.crop_padding)
        return learner

    def memory(self, capacity: int, logits: bool = False, **options: bool) -> Memory:
        x = torch.empty(0, *self.shape, device=self.device)
        stored = x.new_empty(0, self.head_size or self.outputs) if logits else None
        indices = x.new_empty(0, dtype=torch.int64)
        return Memory(capacity, Batch(x, indices, indices, stored=stored), **options)
