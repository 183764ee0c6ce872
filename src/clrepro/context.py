"""What a method may know of its run. There is no way from here to test data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from clrepro.data.draws import generator
from clrepro.data.samples import Batch, Samples
from clrepro.memory import Memory
from clrepro.models.learner import Learner
from clrepro.models.mlp_learner import MLPLearner
from clrepro.models.networks import MLP, backbone, paddle_init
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
        """Seed torch's generators inside the block, and leave the caller's as they were."""
        rng = generator(self.seed, self.settings.stream, *labels)
        gpus = [self.device.index or 0] if self.device.type == "cuda" else []
        with torch.random.fork_rng(devices=gpus):
            for source in [
                torch.default_generator,
                *(torch.cuda.default_generators[i] for i in gpus),
            ]:
                source.manual_seed(int(rng.integers(2**63)))
            yield

    def network(self, index: int = 0, adapt: Callable[[nn.Module], nn.Module] | None = None) -> Any:
        """The seed's `index`-th fresh backbone, equal for every method before `adapt`."""
        with self.seeded("weights", index):
            network = backbone(self.settings, self.shape, self.outputs)
            if self.settings.init == "paddle":
                network.apply(paddle_init)
            if self.pretrained and isinstance(network, ResNet18):
                network.load_all_but_head(self.pretrained)
            return (adapt(network) if adapt else network).to(self.device)

    def learner(self, network: nn.Module) -> Learner:
        if type(network) is MLP and self.head_size is None:
            return MLPLearner(network)
        # A user's network may call .view() on its activations, which channels-last would break.
        return Learner(network, self.head_size, channels_last=self.settings.model in MODELS)

    def memory(self, capacity: int, reservoir: bool = False, logits: bool = False) -> Memory:
        x = torch.empty(0, *self.shape, device=self.device)
        stored = x.new_empty(0, self.head_size or self.outputs) if logits else None
        indices = x.new_empty(0, dtype=torch.int64)
        return Memory(capacity, Batch(x, indices, indices, stored=stored), reservoir)
