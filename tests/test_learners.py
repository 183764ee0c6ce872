import numpy as np
import pytest
import torch
import torchvision
from helpers import built, random_batch, same_state
from safetensors.torch import load_file, save_file
from torch import nn

from clrepro.data.pretrained import resnet18_weights
from clrepro.data.samples import Batch, Held, Samples
from clrepro.data.transforms import Permutation, Rotation
from clrepro.models.fast.gem import Factored
from clrepro.models.fast.mlp import MLPLearner
from clrepro.models.learner import Learner
from clrepro.models.networks import MLP
from clrepro.models.resnet import IMAGENET_MEAN, IMAGENET_SD, ResNet18, Shortcut
from clrepro.runs.compute import build_method
from clrepro.runs.experiments import parameter_counts
from clrepro.runs.spec import resolve

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def batch_of(size, inputs=16, classes=3):
    return Batch(
        torch.rand(size, inputs), torch.randint(classes, (size,)), torch.zeros(size).long()
    )


def both_learners():
    fast, plain = MLPLearner(MLP(16, 7, 3, 3)), Learner(MLP(16, 7, 3, 3))
    plain.theta.copy_(fast.theta.normal_(0, 0.5))
    return fast, plain


@pytest.mark.parametrize("batch_size", [1, 7, 64])
@pytest.mark.parametrize("kind", [Learner, MLPLearner])
def test_fisher_of_softmax_regression_is_the_mean_of_per_sample_squares(kind, batch_size):
    model, batch = kind(MLP(16, 1, 0, 3)), batch_of(64)
    weight, bias = (parameter.detach().numpy() for parameter in model.network.parameters())
    x = batch.x.numpy()
    odds = np.exp(x @ weight.T + bias)
    errors = odds / odds.sum(1, keepdims=True) - np.eye(3)[batch.y]
    expected = np.append(np.mean((x[:, :, None] * errors[:, None]) ** 2, 0), np.mean(errors**2, 0))
    np.testing.assert_allclose(model.fisher(Held(batch), batch_size), expected, rtol=1e-4)


def test_resnet_fisher_is_the_mean_of_squared_gradients_of_lone_samples():
    method = built("single", "split-cifar")
    batch = random_batch(method, 3, task=1)
    with method.model.evaluating():
        expected = sum(method.model.gradient(batch[i : i + 1]) ** 2 for i in range(3)) / 3
    torch.testing.assert_close(method.model.fisher(Held(batch)), expected, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("extra", [None, lambda logits: logits[2:].square().mean()])
def test_closed_form_gradient_equals_autograd(extra):
    fast, plain = both_learners()
    for batch in (batch_of(9), batch_of(1), batch_of(4).plus(batch_of(6), 0.3)):
        torch.testing.assert_close(fast.gradient(batch, extra), plain.gradient(batch, extra))


def test_factored_past_gradients_equal_autograd_after_any_kind_of_step():
    (fast, plain), memory = both_learners(), batch_of(9)
    G = Factored(fast, memory, [5, 2, 2])
    v, chosen = torch.tensor([0.5, 2.0, 1.0]), torch.tensor([True, False, True])
    for step in ["along g", "along a product", "elsewhere"] * 4:
        batch = batch_of(3)
        expected = torch.stack([plain.gradient(memory[a:b]) for a, b in [(0, 5), (5, 7), (7, 9)]])
        g, Gg = G.compare(batch)
        torch.testing.assert_close([g, Gg], [plain.gradient(batch), expected @ g])
        torch.testing.assert_close([G[chosen], v @ G], [expected[chosen], v @ expected])
        direction = g if step == "along g" else g + v @ G
        if step == "along a product":
            torch.testing.assert_close(G @ direction, expected @ direction)
        fast.descend(direction, 0.02), plain.descend(direction, 0.02), G.follow(direction, 0.02)


def test_one_pass_over_two_batches_sums_their_losses():
    model, first, second = both_learners()[0], batch_of(4), batch_of(6)
    expected = model.gradient(first) + 0.3 * model.gradient(second)
    torch.testing.assert_close(model.gradient(first.plus(second, 0.3)), expected)


@pytest.mark.parametrize(
    "transform", [Permutation(np.random.default_rng(0).permutation(16), CPU), Rotation(30, 4, CPU)]
)
def test_permuting_weights_equals_permuting_images(transform):
    fast, plain = both_learners()
    images = torch.randint(256, (500, 1, 4, 4), dtype=torch.uint8)
    data = Samples(images, torch.randperm(500)[:450], torch.zeros(450).long(), 0, transform)
    data.labels = plain.predict(data.take(torch.arange(450))).argmax(1)
    data.labels[:90] = (data.labels[:90] + 1) % 3
    assert fast.accuracy(data) == plain.accuracy(data) == 0.8
    torch.testing.assert_close(fast.fisher(data), plain.fisher(data))
    ours, theirs = ([m.gradient(batch) for batch in data.batches(89)] for m in (fast, plain))
    torch.testing.assert_close(ours, theirs)


def test_channels_last_views_give_the_gradient_of_a_plain_network():
    model, plain = Learner(ResNet18(3, 4, 10, False), 5), ResNet18(3, 4, 10, False)
    plain.load_state_dict(model.network.state_dict())
    batch = Batch(torch.rand(6, 3, 20, 20), torch.randint(5, (6,)), torch.ones(6).long())
    nn.functional.cross_entropy(plain(batch.x)[:, 5:], batch.y).backward()
    for ours, theirs in zip(
        model.flat.views(model.gradient(batch)), plain.parameters(), strict=True
    ):
        torch.testing.assert_close(ours, theirs.grad, rtol=1e-2, atol=1e-4)


def test_a_shortcut_is_a_strided_convolution():
    layer, x = Shortcut(3, 5, 1, 2, bias=False), torch.randn(4, 3, 5, 8)
    torch.testing.assert_close(layer(x), nn.functional.conv2d(x, layer.weight, stride=2))


def test_a_step_straight_into_the_weights_agrees_with_autograd():
    (fast, plain), batch = both_learners(), batch_of(4).plus(batch_of(9))
    before = plain.theta.clone()
    for model in (fast, plain):
        model.step(batch, 0.3, lambda logits: logits[2:].square().mean() / 10)
    assert not torch.allclose(plain.theta, before)
    torch.testing.assert_close(fast.theta, plain.theta)


@pytest.mark.parametrize("name", ["single", "ctn", "nccl"])
def test_a_step_moves_theta_against_its_gradient(name):
    method = built(name, "split-cifar")
    model, batch = method.model, random_batch(method, 4)
    expected = model.theta - 0.3 * model.gradient(batch)
    model.step(batch, 0.3)
    torch.testing.assert_close(model.theta, expected)


@pytest.mark.parametrize("method", ["single", "ctn", "ccll", "nccl"])
def test_parameters_stay_views_of_one_vector(method):
    model = built(method, "split-cifar").model
    model.restore(model.snapshot())
    model.flat.vector.fill_(0.25)
    assert all((parameter == 0.25).all() for parameter in model.flat.parameters)


def test_evaluation_and_fisher_leave_statistics_and_each_layers_mode():
    method = built("single", "split-cifar")
    model, data = method.model, Held(random_batch(method, 8))
    model.network.bn1.eval()
    modes, before = [layer.training for layer in model.network.modules()], model.snapshot()
    model.accuracy(data), model.predict(data.batch), model.fisher(data)
    assert same_state(model.state(), before)
    assert [layer.training for layer in model.network.modules()] == modes
    model.gradient(data.batch)
    assert not same_state(model.state(), before)


@pytest.mark.parametrize(
    ("benchmark", "backbone", "calibrated"),
    [
        ("pmnist", 269_322, 270_366),
        ("split-cifar", 1_109_240, 1_246_800),
        ("split-miniimagenet", 1_106_825, 1_244_385),
        ("split-core50", 11_202_162, 12_599_794),
    ],
)
def test_parameter_counts_of_nccl(benchmark, backbone, calibrated):
    counts = parameter_counts(benchmark)
    assert (counts["backbone"], counts["nccl"]) == (backbone, calibrated)


@pytest.mark.parametrize(
    ("benchmark", "model", "count"),
    [
        ("mnist-perm", "mlp", 47_410),
        ("cifar-perm", "mlp", 161_810),
        ("mnist-bperm", "cnn", 61_514),
        ("cifar-bperm", "cnn", 66_570),
    ],
)
def test_parameter_counts_of_hm(benchmark, model, count):
    method = build_method(resolve(benchmark, "hm", "paper", {"model": model}))
    assert (len(method.model.theta), len(method.meta.phi)) == (count, 2_911)


def assert_features_equal_torchvisions(weights):
    theirs, x = torchvision.models.resnet18().eval(), torch.rand(2, 3, 84, 84)
    theirs.load_state_dict(load_file(weights))
    theirs.fc = nn.Identity()
    ours = build_method(resolve("split-core50", "single", "paper", {}), pretrained=weights)
    expected = theirs(torchvision.transforms.Normalize(IMAGENET_MEAN, IMAGENET_SD)(x))
    found = ours.model.network.eval().features(x).mean((2, 3))
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)


def test_weights_in_torchvisions_layout_load(tmp_path):
    save_file(torchvision.models.resnet18().state_dict(), tmp_path / "weights")
    assert_features_equal_torchvisions(tmp_path / "weights")


@pytest.mark.pretrained
def test_the_imagenet_weights_load_and_calibration_starts_from_their_function():
    weights = resnet18_weights()
    assert_features_equal_torchvisions(weights)
    plain, nccl = (
        build_method(resolve("split-core50", name, "paper", {}), pretrained=weights)
        for name in ("single", "nccl")
    )
    batch = random_batch(plain, 2)
    torch.testing.assert_close(
        nccl.model.predict(batch), plain.model.predict(batch), rtol=0, atol=0.05
    )
