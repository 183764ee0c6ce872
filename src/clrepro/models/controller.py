"""CTN's controller, which adapts a backbone's features to each sample's task."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from clrepro.data.samples import Batch
from clrepro.models.flat import Flat
from clrepro.models.learner import Learner, Snapshot
from clrepro.models.networks import MLP
from clrepro.models.resnet import Block, ResNet18


class Controller(nn.Module):
    def __init__(self, tasks: int, embedding: int, widths: list[int]) -> None:
        super().__init__()
        self.maps = nn.ModuleList(nn.Linear(embedding, 2 * width) for width in widths)
        self.embedding = nn.Embedding(tasks, embedding)

    def forward(self, h: Tensor, task: Tensor, layer: int) -> Tensor:
        """ReLU(h) + ReLU(s⊙h + u), where s and u have unit length."""
        table = self.maps[layer](self.embedding.weight).unflatten(1, (2, -1))
        rows = functional.embedding(task, functional.normalize(table, dim=2).flatten(1))
        s, u = rows.view(rows.shape + (1,) * (h.ndim - 2)).chunk(2, dim=1)
        return h.relu() + u.addcmul(s, h).relu()


class ControlledMLP(nn.Module):
    def __init__(self, base: MLP, tasks: int, embedding: int) -> None:
        super().__init__()
        self.base = base
        widths = [len(layer.get_parameter("bias")) for layer in base.layers]
        self.controller = Controller(tasks, embedding, widths[:-1])

    def forward(self, x: Tensor, task: Tensor) -> Tensor:
        *hidden, head = self.base.layers
        x = x.flatten(1)
        for index, layer in enumerate(hidden):
            x = self.controller(layer(x), task, index)
        return head(x)


class ControlledResNet(nn.Module):
    def __init__(self, base: ResNet18, tasks: int, embedding: int) -> None:
        super().__init__()
        self.base = base
        self.controller = Controller(tasks, embedding, [base.fc.in_features])
        # CTN has no ReLU after a residual sum. Pretrained weights need all but the last.
        blocks = [module for module in base.modules() if isinstance(module, Block)]
        for block in blocks[-1:] if base.imagenet else blocks:
            block.activation = nn.Identity()

    def forward(self, x: Tensor, task: Tensor) -> Tensor:
        return self.base.classify(self.controller(self.base.features(x), task, 0))


class ControlledLearner(Learner):
    """`theta` is the base network and `phi` the controller."""

    network: ControlledMLP | ControlledResNet

    def __init__(self, network: ControlledMLP | ControlledResNet, *rest: Any, **options: Any):
        super().__init__(network, *rest, **options)
        self.controller = Flat(network.controller.parameters())
        self.phi = self.controller.vector

    def base_parameters(self) -> Iterator[nn.Parameter]:
        return self.network.base.parameters()

    def vectors(self) -> Snapshot:
        return {"theta": self.theta, "controller": self.phi}

    def outputs(self, x: Tensor, task: Tensor) -> Tensor:
        return self.network(x, task)

    def controller_gradient(self, batch: Batch) -> Tensor:
        return self._gradient_to(self.controller, batch)


def controlled(base: nn.Module, tasks: int, embedding: int) -> ControlledMLP | ControlledResNet:
    if isinstance(base, MLP):
        return ControlledMLP(base, tasks, embedding)
    assert isinstance(base, ResNet18)
    return ControlledResNet(base, tasks, embedding)
