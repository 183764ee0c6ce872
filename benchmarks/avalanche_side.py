"""Time one workload with Avalanche. Runs in Avalanche's own environment; prints one JSON line.

Usage: python avalanche_side.py WORKLOAD_FILE [DEVICE]. speed.py writes the file.
"""

import json
import logging
import sys
import time
from functools import partial

import torch
from avalanche.benchmarks.scenarios.deprecated.generators import tensors_benchmark
from avalanche.models import MultiTaskModule
from avalanche.training import EWC, GEM, Naive
from avalanche.training.plugins import EvaluationPlugin, ReplayPlugin
from avalanche.training.storage_policy import ExperienceBalancedBuffer
from resnet import ResNet18  # ours, without the package, which needs a later Python
from torch import nn

DEVICE = [*sys.argv[2:], "cpu"][0]


class MaskedHeads(MultiTaskModule):
    """Our reduced ResNet18, in PyTorch's default memory format, with five outputs per task."""

    def __init__(self, width):
        super().__init__()
        self.network = ResNet18(3, width, 100, imagenet=False)

    def forward(self, x, task_labels):
        return self.network(x).unflatten(1, (-1, 5))[torch.arange(len(x)), task_labels]


def mlp(s):
    sizes = [784, *[s["width"]] * s["depth"], 10]
    layers = [nn.Flatten()]
    for index in range(len(sizes) - 1):
        layers += [nn.Linear(sizes[index], sizes[index + 1]), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def strategy(method, model, s):
    common = {
        "model": model,
        "optimizer": torch.optim.SGD(model.parameters(), lr=s["lr"]),
        "criterion": nn.CrossEntropyLoss(),
        "train_mb_size": s["batch_size"],
        "eval_mb_size": 100,
        "device": DEVICE,
        "evaluator": EvaluationPlugin(loggers=[]),
    }
    if method == "oewc":
        strength = s["alpha"] / 2  # its penalty has no ½
        return EWC(ewc_lambda=strength, mode="online", decay_factor=1.0, **common)
    if method == "gem":
        return GEM(patterns_per_exp=s["memory"], memory_strength=s["margin"], **common)
    slots = s["memory"] * s["tasks"]
    memory = ExperienceBalancedBuffer(slots, adaptive_size=False, num_experiences=s["tasks"])
    replay = ReplayPlugin(slots, s["batch_size"], s["replay"], storage_policy=memory)
    return Naive(plugins=[replay], **common | {"criterion": partial(two_losses, s["batch_size"])})


def two_losses(incoming, logits, y):
    """CE(incoming) + CE(replay), as in our ER."""
    losses = nn.functional.cross_entropy(logits, y, reduction="none")
    return losses[:incoming].mean() + losses[incoming:].sum() / max(1, len(y) - incoming)


def accuracy(model, experiences):
    model.eval()
    scores = []
    for experience in experiences:
        hits = 0
        for x, y, task in torch.utils.data.DataLoader(experience.dataset.eval(), batch_size=100):
            x, y, task = (part.to(DEVICE) for part in (x, y, task))
            with torch.no_grad():
                logits = model(x, task) if isinstance(model, MaskedHeads) else model(x)
            hits += int((logits.argmax(1) == y).sum())
        scores.append(hits / len(experience.dataset))
    return sum(scores) / len(scores)


def main():
    logging.captureWarnings(True)  # Avalanche warns of its own deprecated calls, on every task
    workload = torch.load(sys.argv[1], weights_only=True)
    s = workload["settings"]
    torch.set_num_threads(1)
    torch.manual_seed(workload["seed"])
    split = s["model"] == "resnet"
    model = MaskedHeads(s["width"]) if split else mlp(s)
    for parameter, initial in zip(model.parameters(), workload["weights"], strict=True):
        parameter.data.copy_(initial)
    heads = [task * split for task in range(s["tasks"])]
    benchmark = tensors_benchmark(workload["train"], workload["test"], task_labels=heads)
    learner = strategy(workload["method"], model, s)
    sizes = []
    counting = model.register_forward_hook(lambda _, inputs, logits: sizes.append(len(logits)))
    started = time.perf_counter()
    for experience in benchmark.train_stream:
        # Without drop_last, replay batches from a memory of 50 are 40, 10, 40, 10, …
        learner.train(experience, num_workers=0, drop_last=True)
    trained = time.perf_counter()
    counting.remove()
    score = accuracy(model, benchmark.test_stream)
    result = {
        "train": trained - started,
        "evaluate": time.perf_counter() - trained,
        "accuracy": score,
        "updates": learner.clock.train_iterations,
        "passes": round(sum(sizes) / sum(len(y) for _, y in workload["train"]), 3),
        "torch": torch.__version__,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
