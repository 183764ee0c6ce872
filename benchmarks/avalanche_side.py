"""Time one workload with Avalanche. Runs in Avalanche's own environment; prints one JSON line.

Usage: python avalanche_side.py WORKLOAD_JSON DATA_FOLDER
"""

import json
import runpy
import sys
import time
from pathlib import Path

import torch
from avalanche.benchmarks import nc_benchmark
from avalanche.benchmarks.classic import PermutedMNIST
from avalanche.benchmarks.scenarios.deprecated.generators import dataset_benchmark
from avalanche.models import MultiTaskModule
from avalanche.training import EWC, GEM, Naive
from avalanche.training.plugins import EvaluationPlugin, ReplayPlugin
from torch import nn
from torchvision import datasets, transforms

RESNET = Path(__file__).parents[1] / "src" / "clrepro" / "models" / "resnet.py"


class MaskedHeads(MultiTaskModule):
    """Our reduced ResNet18, in PyTorch's default memory format, with five outputs per task."""

    def __init__(self, width):
        super().__init__()
        self.network = runpy.run_path(str(RESNET))["ResNet18"](3, width, 100, imagenet=False)

    def forward(self, x, task_labels):
        return self.network(x).unflatten(1, (-1, 5))[torch.arange(len(x)), task_labels]


def mlp(s):
    sizes = [784, *[s["width"]] * s["depth"], 10]
    layers = [nn.Flatten()]
    for index in range(len(sizes) - 1):
        linear = nn.Linear(sizes[index], sizes[index + 1])
        nn.init.xavier_uniform_(linear.weight)
        nn.init.zeros_(linear.bias)
        layers += [linear, nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def permuted_mnist(s, root):
    plain = {"train_transform": None, "eval_transform": None}  # pixels in [0, 1], as ours
    benchmark = PermutedMNIST(s["tasks"], seed=0, dataset_root=root, **plain)
    if not s["samples"]:
        return benchmark
    train = [
        e.dataset.subset(torch.randperm(60_000)[: s["samples"]]) for e in benchmark.train_stream
    ]
    return dataset_benchmark(train, [e.dataset for e in benchmark.test_stream])


def split_cifar(root, class_order):
    sets = [datasets.CIFAR100(root, train, transforms.ToTensor()) for train in (True, False)]
    return nc_benchmark(
        *sets,
        n_experiences=20,
        task_labels=True,
        fixed_class_order=class_order,
        class_ids_from_zero_in_each_exp=True,
    )


def strategy(method, model, s):
    common = {
        "model": model,
        "optimizer": torch.optim.SGD(model.parameters(), lr=s["lr"]),
        "criterion": nn.CrossEntropyLoss(),
        "train_mb_size": s["batch_size"],
        "eval_mb_size": 100,
        "evaluator": EvaluationPlugin(loggers=[]),
    }
    if method == "oewc":
        strength = s["alpha"] / 2  # its penalty has no ½
        return EWC(ewc_lambda=strength, mode="online", decay_factor=1.0, **common)
    if method == "gem":
        return GEM(patterns_per_exp=s["memory"], memory_strength=s["margin"], **common)
    sizes = {"batch_size": s["batch_size"], "batch_size_mem": s["replay"]}
    return Naive(plugins=[ReplayPlugin(s["memory"] * s["tasks"], **sizes)], **common)


def accuracy(model, experiences):
    model.eval()
    scores = []
    for experience in experiences:
        hits = 0
        for x, y, task in torch.utils.data.DataLoader(experience.dataset.eval(), batch_size=100):
            with torch.no_grad():
                logits = model(x, task) if isinstance(model, MaskedHeads) else model(x)
            hits += int((logits.argmax(1) == y).sum())
        scores.append(hits / len(experience.dataset))
    return sum(scores) / len(scores)


def main():
    workload, root = json.loads(sys.argv[1]), sys.argv[2]
    s = workload["settings"]
    torch.set_num_threads(1)
    torch.manual_seed(0)
    if s["model"] == "resnet":
        benchmark, model = split_cifar(root, workload["classes"]), MaskedHeads(s["width"])
    else:
        benchmark, model = permuted_mnist(s, root), mlp(s)
    learner = strategy(workload["method"], model, s)
    started = time.perf_counter()
    for experience in benchmark.train_stream[: s["tasks"]]:
        learner.train(experience, num_workers=0)
    trained = time.perf_counter()
    score = accuracy(model, benchmark.test_stream[: s["tasks"]])
    result = {
        "train": trained - started,
        "evaluate": time.perf_counter() - trained,
        "accuracy": score,
        "updates": learner.clock.train_iterations,
        "torch": torch.__version__,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
