"""A user's own method and network."""

import pytest
import torch
from helpers import TINY, built, copy_project, documented, edit_params, random_batch, teach
from torch.nn.functional import cross_entropy

import clrepro
from clrepro import UserError
from clrepro.data.samples import Held
from clrepro.runs.experiments import Plan
from clrepro.runs.spec import applicable
from clrepro.settings.strict import parse_yaml

NETWORK = """
from torch import nn

class Net(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(1, 3, 7, 7), nn.BatchNorm2d(3)
        self.drop, self.head = nn.Dropout(), nn.Linear(48, outputs)

    def forward(self, x):
        return self.head(self.drop(self.norm(self.conv(x)).relu().view(len(x), -1)))

def network(shape, outputs):
    return Net(outputs)
"""
SEQUENTIAL = """
from torch import nn

class WithAuxiliary(nn.Module):
    def forward(self, x):
        return (x, -x) if self.training else x

def frozen_bias(layer):
    layer.bias.requires_grad_(False)
    return layer

def network(shape, outputs):
    return nn.Sequential({})
"""


@pytest.fixture(autouse=True)
def plugins(tmp_path, monkeypatch):
    monkeypatch.chdir(copy_project(tmp_path, "plugins/methods", "params.yaml", "results"))
    for kind in ("models", "datasets"):
        (tmp_path / "plugins" / kind).mkdir()
    return tmp_path / "plugins"


def run(benchmark, method, **changes):
    return clrepro.run(benchmark, method, **applicable(method, TINY) | changes)[0]


def test_synaptic_intelligence_by_hand():
    si = built("si", lr=0.1, strength=0.5, damping=0.01)
    start, batch = si.model.theta.clone(), random_batch(si, 10)
    g = si.model.gradient(batch)
    si.update(batch), si.end_task(None)
    importance = 0.1 * g**2 / ((0.1 * g) ** 2 + 0.01)
    torch.testing.assert_close(si.importance, importance)
    si.model.theta.copy_(start)  # 0.1·g away from the anchor
    si.update(batch)
    torch.testing.assert_close(si.model.theta, start - 0.1 * (g + importance * 0.1 * g))
    unpenalised = teach(built("si", strength=0), range(3)).model.theta
    assert torch.equal(unpenalised, teach(built("single"), range(3)).model.theta)


def test_the_manuals_new_row_trains_no_published_baseline(tmp_path):
    def follow_the_manual(params):
        (example,) = (parse_yaml(text, "") for text in documented("yaml", "extending"))
        params["experiments"]["hm_fig4_mnist"] |= example.pop("experiments")["hm_fig4_mnist"]
        params["tuning"] |= example.pop("tuning")
        params.update(example, seeds=1)

    edit_params(tmp_path, follow_the_manual)
    plan = Plan.read()
    assert {spec.method for spec in plan.runs_to_train("hm_fig4_mnist")} == {"si"}
    ours, theirs = (plan.params.tuning[name] for name in ("si", "hm_mnist"))
    assert ours.model_dump(exclude="axes") == theirs.model_dump(exclude="axes")


def test_an_edited_plugin_is_used_at_once_and_only_then(plugins):
    first, file = run("mnist-perm", "si", samples=400), plugins / "methods" / "si.py"
    assert run("mnist-perm", "si", samples=400) == first
    assert (
        first["provenance"]["stream"]
        == run("mnist-perm", "hm", samples=400)["provenance"]["stream"]
    )
    file.write_text(file.read_text().replace("g + 2 *", "g + 9 *"))
    assert run("mnist-perm", "si", samples=400)["accuracy"] != first["accuracy"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("mine", "x = 1\nimport nothing_like_it", r"mine.py, line 2: ModuleNotFoundError"),
        ("mine", "def f(:", "SyntaxError"),
        ("mine", "title = 'é'", "mine.py is not UTF-8 text. Save it as UTF-8"),
        ("mine", "x = 1", "has 0 subclasses"),
        ("hm", "x = 1", "the name of a built-in method"),
    ],
)
def test_a_faulty_method_file_is_named(name, text, message, plugins):
    (plugins / "methods" / f"{name}.py").write_text(text, "cp1252")
    with pytest.raises(UserError, match=message):
        clrepro.run("mnist-perm", name)


@pytest.mark.parametrize("method", ["hm", "nccl"])
def test_a_network_with_dropout_batch_norm_and_view_learns_repeatably(method, plugins, new_store):
    (plugins / "models" / "My_Net.py").write_text(NETWORK)
    settings = {"model": "my-net", "tasks": 2, "samples": 1000, "test_samples": 200, "lr": 0.1}
    record = run("mnist-rota", method, **settings)
    assert record["accuracy"][0][0] > 0.3
    assert record["cost"]["trainable"] == 150 + 6 + 490 + (6 if method == "nccl" else 0)
    new_store()
    assert run("mnist-rota", method, **settings)["accuracy"] == record["accuracy"]


@pytest.mark.parametrize("method", ["oewc", "nccl"])
@pytest.mark.parametrize(
    "layers",
    [
        "nn.Flatten(), nn.LazyLinear(outputs)",
        "nn.Conv2d(1, 2, 7, 7), nn.BatchNorm2d(2, track_running_stats=False), nn.Flatten(), "
        "nn.Linear(32, outputs)",
        "nn.Flatten(), nn.Linear(784, outputs), WithAuxiliary()",
    ],
)
def test_ordinary_networks_learn(layers, method, plugins):
    (plugins / "models" / "net.py").write_text(SEQUENTIAL.format(layers))
    record = run("mnist-rota", method, model="net", tasks=2, samples=600, statistics="recomputed")
    assert record["accuracy"][0][0] > 0.3


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ("nn.Flatten(), frozen_bias(nn.Linear(784, outputs))", "layer '1', and one is frozen"),
        ("nn.Flatten(), nn.Linear(700, outputs)", "fails in or after layer '1'"),
        ("nn.Flatten(), nn.Linear(784, 3)", r"outputs of shape \(2, 3\)"),
    ],
)
def test_other_networks_are_refused_with_the_layers_name(layers, message, plugins):
    (plugins / "models" / "net.py").write_text(SEQUENTIAL.format(layers))
    with pytest.raises(UserError, match=message) as refusal:
        run("mnist-rota", "nccl", model="net")
    assert "Traceback" not in str(refusal.value)


def test_er_ace_by_hand():
    ace = built("er-ace", "split-mnist", scenario="class", tasks=2, memory=4, replay=8, lr=1)
    old, new = random_batch(ace, 4, 0), random_batch(ace, 4, 1)
    old.y, new.y = torch.tensor([0, 1, 0, 1]), torch.tensor([2, 3, 3, 2])
    for ace.task, batch in enumerate([old, new]):
        ace.begin_task(Held(batch))
        ace.remember(batch)
    # The incoming loss leaves out classes 0 and 1. The replayed one has all, on all eight samples.
    loss = cross_entropy(ace.model.logits(new)[:, 2:], new.y - 2)
    loss += cross_entropy(ace.model.logits(old.union(new)), old.union(new).y)
    expected = ace.model.theta - ace.model.differentiate(loss)
    ace.update(new)
    torch.testing.assert_close(ace.model.theta, expected)


def test_er_ace_seldom_replays_the_batch_that_it_masks():
    ace = built("er-ace", "split-mnist", scenario="class", memory=10, batch_size=10)
    newest = random_batch(teach(ace, [0], size=1000), 1000).x[-10:]
    held = (ace.memory.current.x[:, None] == newest).flatten(2).all(2)
    assert held.sum() <= 2  # 0.1 on average, where a ring holds all ten


def test_the_manuals_port_of_observe_is_er(plugins):
    (code,) = (text for text in documented("py", "extending") if "def observe" in text)
    (plugins / "methods" / "port.py").write_text(code)
    ported, er = (
        teach(built(name, "split-cifar", steps=1, lr=1e-3), range(2)) for name in ("port", "er")
    )
    torch.testing.assert_close(ported.model.theta, er.model.theta)


def test_a_loss_on_every_tasks_outputs_gets_a_warning(caplog):
    single = built("single", "split-cifar")
    single.update(batch := random_batch(single, 4, 1))
    assert not caplog.text
    single.model.network(batch.x)
    assert "use model.logits(batch)" in caplog.text
