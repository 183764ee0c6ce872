"""Whatever a plugin would ordinarily keep resumes exactly, or is refused by name."""

import pytest
import torch
from helpers import finish, outcome, same_state, stop_in_task_3, tiny

import clrepro
from clrepro import UserError

HEAD = """
import copy, random, threading
from collections import Counter, defaultdict, deque, namedtuple
from dataclasses import dataclass
import numpy as np
import torch
from torch.nn import functional as F
from clrepro import Method

Pair = namedtuple("Pair", "a b")

@dataclass
class Box:
    items: list

class Mine(Method):
    def setup(self):
        {setup}

    def update(self, batch):
        self.model.step(batch, 0.05)
        if self.task:
            self.model.theta.mul_(1 + float({use}) % 0.01)

    def end_task(self, data):
        batch, net = next(data.batches(10)), self.model.network
        {keep}
"""
KINDS = {
    "numpy": (
        "self.scale = 1 / np.sqrt(3); self.seen = {}",
        "self.scale += np.float32(1); self.seen[np.int64(self.task)] = batch.x.numpy()[::2]",
        "self.scale + self.seen[0].sum()",
    ),
    "batches": (
        "self.kept = deque(maxlen=1)",
        "self.kept.append(batch)",
        "self.model.predict(self.kept[0]).sum()",
    ),
    "containers": (
        "self.by = defaultdict(list); self.n = Counter(); self.s = set(); self.box = Box([])",
        "self.by[self.task].append(Pair(1, 2.3)); self.n.update('a'); self.s.add(self.task); "
        "self.box.items.append(0.7)",
        "self.by[self.task - 1][0].b + len(self.by[9]) "
        "+ (self.n['a'] + len(self.s)) * sum(self.box.items) / 9",
    ),
    "teacher": (
        "self.teacher = None; self.loss = F.cross_entropy",
        "self.teacher = copy.deepcopy(net).eval().requires_grad_(False); "
        "self.old = copy.deepcopy(self.model)",
        "self.loss(self.teacher(batch.x), batch.y) + self.old.predict(batch).sum()",
    ),
    "views": (
        "self.views = self.model.flat.views(self.model.theta); "
        "self.own = list(self.model.network.parameters())",
        "pass",
        "self.views[1].sum() + self.own[0].detach().sum()",
    ),
    "optimisers": (
        "self.head = torch.nn.Linear(2, 1); self.opt = torch.optim.Adam(self.head.parameters())",
        "self.head(torch.ones(2)).sum().backward(); self.opt.step(); self.opt.zero_grad(); "
        "self.late = torch.optim.SGD(net.parameters(), lr=0.3)",
        "self.head.bias.item() + (self.late.param_groups[0]['params'][0].sum().item())",
    ),
    "generators": (
        "self.a, self.b = np.random.default_rng(0), random.Random(0); self.c = torch.Generator(); "
        "self.d = np.random.RandomState(0); self.e = torch.rand(1) + np.random.rand()",
        "pass",
        "self.a.random() + self.b.random() + torch.rand(1, generator=self.c) + self.d.rand() "
        "+ self.e + np.random.rand() + random.random()",
    ),
    "traces": (
        "pass",
        "self.traces.setdefault('t', []).extend("
        "[np.mean([1, 2]), batch.y.sum(), batch.y[:2].numpy()])",
        "len(self.traces['t']) / 700",
    ),
}


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (tmp_path / "plugins" / "methods").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)

    def write(setup, keep, use="0"):
        (tmp_path / "plugins/methods/mine.py").write_text(
            HEAD.format(setup=setup, keep=keep, use=use)
        )
        return tiny("mine")

    return write


@pytest.mark.parametrize("kind", KINDS)
def test_it_resumes_exactly(kind, plugin, new_store, monkeypatch):
    spec = plugin(*KINDS[kind])
    unbroken, weights = finish(spec)
    new_store()
    stop_in_task_3(spec, "cpu", monkeypatch)
    finish(spec)
    assert unbroken["status"] == "ok"
    assert outcome(spec)[0] == unbroken
    assert same_state(outcome(spec)[1], weights)


@pytest.mark.parametrize(
    ("keep", "message"),
    [
        ("self.lock = [threading.Lock()]", "self.lock cannot come back .* holds a _thread.lock"),
        ("self.f = lambda: batch", "self.f cannot come back .* a function"),
        (
            "self.head = torch.nn.Linear(2, 2)",
            r"self.head cannot come back .* Linear that setup\(\)",
        ),
        ("self.traces['seen'] = [{1}]", r"traces\['seen'\] cannot go into a record"),
    ],
)
def test_the_rest_is_refused_at_the_first_save(keep, message, plugin, store_root):
    with pytest.raises(UserError, match=message):
        finish(plugin("pass", keep))
    assert not list(store_root.glob("runs/*/checkpoint.pt"))


def test_cost_counts_all_that_is_kept(plugin):
    keep = "self.a = batch; self._b = Box([batch.x.numpy()]); self.again = self.a; self.own = net"
    cost = finish(plugin("pass", keep))[0]["cost"]
    assert (cost["stored"], cost["stored_bytes"]) == (2 * 7840 + 20, 2 * 7840 * 4 + 20 * 8)


def test_a_checkpoint_can_name_no_class_but_the_plugins_own(plugin, tmp_path):
    finish(spec := plugin("pass", "pass"))
    saved = torch.load(clrepro.api.Store().entry(spec).checkpoint_file, weights_only=True)
    for module, name in [("subprocess", "Popen"), ("clrepro_methods_mine", "threading.Thread")]:
        saved["state"]["method"]["x"] = ("clrepro:instance", module, name, {})
        torch.save(saved, tmp_path / "trap.pt")
        with pytest.raises(UserError, match=r"self\.x cannot come back"):
            clrepro.load_checkpoint(tmp_path / "trap.pt")
