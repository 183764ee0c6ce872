import pytest
import torch
from helpers import built, random_batch, teach

from clrepro.models.ccll_modules import Calibration
from clrepro.models.controller import Controller


@pytest.mark.parametrize("benchmark", ["pmnist", "split-cifar"])
def test_ctn_inner_steps_leave_the_controller_and_outer_steps_the_base(benchmark):
    ctn = teach(built("ctn", benchmark), range(2))
    theta, phi = ctn.model.theta.clone(), ctn.model.phi.clone()
    ctn.update(random_batch(ctn, 10, 1))
    assert torch.equal(ctn.model.phi, phi)
    assert not torch.equal(ctn.model.theta, theta)
    theta = ctn.model.theta.clone()
    ctn.outer_step(rounds=2)
    assert torch.equal(ctn.model.theta, theta)
    assert not torch.equal(ctn.model.phi, phi)


def test_ctns_outer_step_descends_the_held_out_loss_and_clips():
    ctn = teach(built("ctn", outer_lr=0.01), range(2))
    held, phi = ctn.semantic.everything, ctn.model.phi.clone()

    def loss():
        return torch.nn.functional.cross_entropy(ctn.model.predict(held).double(), held.y).item()

    before = loss()
    ctn.outer_step(rounds=2)
    # A step of −(η/2)·g lowers the loss by (η/2)·|g|², which is |step|² · 2/η.
    squared_step = (ctn.model.phi - phi).square().sum().item()
    assert before - loss() == pytest.approx(squared_step * 200, rel=0.05)
    ctn.model.network.base.layers[-1].weight.data *= 1e4
    phi = ctn.model.phi.clone()
    ctn.outer_step(rounds=2)
    assert (ctn.model.phi - phi).abs().max() == pytest.approx(0.01, rel=1e-3)


def test_the_controller_by_hand():
    controller = Controller(tasks=2, embedding=1, widths=[2])
    controller.embedding.weight.data = torch.tensor([[1.0], [-1.0]])
    controller.maps[0].weight.data = torch.tensor([[3.0], [4.0], [0.0], [2.0]])
    controller.maps[0].bias.data.zero_()
    # Task 0 has s = (0.6, 0.8) and u = (0, 1); task 1 has their negatives.
    found = controller(torch.tensor([[1.0, -1.0], [1.0, -2.0]]), torch.tensor([0, 1]), 0)
    torch.testing.assert_close(found, torch.tensor([[1.6, 0.2], [1.0, 0.6]]))


def test_ctn_holds_a_fifth_of_its_memory_out():
    ctn = teach(built("ctn", memory=50), [0], size=120)
    firsts = random_batch(ctn, 120).x[20::10]
    assert len(ctn.memory.current) == 40
    assert sorted(ctn.semantic.current.x.sum((1, 2, 3))) == sorted(firsts.sum((1, 2, 3)))
    assert not any(torch.equal(held, x) for held in firsts for x in ctn.memory.current.x)


def test_ccll_module_by_hand():
    module = Calibration(torch.nn.BatchNorm2d(1, eps=1e-12)).eval()
    module.spatial.weight.data.fill_(1)
    module.channel_weight.data.fill_(0.1)
    v = torch.tensor([[11.0, 12.0], [13.0, 14.0]])  # each pixel plus the sum of all four
    found = module(torch.tensor([[[[1.0, 2.0], [3.0, 4.0]]]]))
    torch.testing.assert_close(found[0, 0], v * torch.tensor(1.25).sigmoid())


@pytest.mark.parametrize("base", ["frozen", "trained"])
def test_ccll_never_changes_an_old_tasks_logits(base):
    ccll = teach(built("ccll", base=base), [0])
    network, batch = ccll.model.network, random_batch(ccll, 6)
    logits, kernel = ccll.model.predict(batch), network.layer2[0].conv1.weight.clone()
    teach(ccll, [1, 2])
    assert not torch.equal(ccll.model.predict(batch), logits)
    assert torch.equal(network.layer2[0].conv1.weight, kernel) == (base == "frozen")
    with ccll.model.temporarily(ccll.weights_for(0)):
        assert torch.equal(ccll.model.predict(batch), logits)
    assert sum(isinstance(module, Calibration) for module in network.modules()) == 20
