import math
from functools import partial

import numpy as np
import pytest
import torch

from ovascope.models.aggregators import AGGREGATORS, Aggregator, product
from ovascope.models.manifest import AGGREGATOR_NAMES
from ovascope.training import loop
from ovascope.training.metrics import youden_threshold
from ovascope.training.recipe import Training

TABLE_2 = dict(zip(AGGREGATOR_NAMES, (657_156, 657_156, 789_765, 793_869, 792_588, 4_996_869), strict=True))


def make(name, dropout=0.25):
    torch.manual_seed(0)
    return AGGREGATORS[name](16, 3, dropout)


def gradients(network, output):
    return torch.autograd.grad(output, list(network.parameters()))


@pytest.mark.parametrize("name", AGGREGATORS)
def test_parameter_counts_are_table_2s(name):
    assert sum(parameter.numel() for parameter in AGGREGATORS[name](1024, 4).parameters()) == TABLE_2[name]


@pytest.mark.parametrize("patches", [1, 9])
@pytest.mark.parametrize("name", AGGREGATORS)
def test_a_map_follows_its_patches_and_order_changes_nothing(name, patches):
    network, bag = make(name).eval(), torch.randn(patches, 16)
    (logits, scores), (again, flipped) = network.explain(bag), network.explain(bag.flip(0))
    assert scores.shape == (patches, 3) and (scores >= 0).all()
    assert torch.allclose(logits, again, atol=1e-5) and torch.allclose(scores.flip(0), flipped, atol=1e-5)
    assert torch.allclose(network(bag), logits, atol=1e-5) and network.train().train_on(bag, 1)[0].isfinite().all()


@pytest.mark.parametrize("name", ["mean", "max"])
def test_response_is_the_positive_gradient_at_the_pooled_vector(name):
    network, bag = make(name).eval(), torch.randn(20, 16)
    hidden = network.project(bag)
    pooled = network.reduce(hidden).detach().requires_grad_()
    logits = network.last(network.first(pooled).relu())
    (gradient,) = torch.autograd.grad(logits[1] - logits[[0, 2]].mean(), pooled)
    assert torch.allclose(network.explain(bag)[1][:, 1], hidden @ gradient.relu(), atol=1e-6)


@pytest.mark.parametrize(("patches", "kept"), [(60, 60), (228, 100), (2000, 500), (34_412, 2000)])
def test_dtp_transmil_is_a_full_transformer_over_its_top_patches(patches, kept):
    network, bag = make("dtp-transmil").eval(), torch.randn(patches, 16)
    with torch.no_grad():
        logits, scores = network.explain(bag)
        rows = scores[:, 0].argsort(descending=True)[:kept]
        tokens = torch.cat([network.token, network.project(bag[rows]) * scores[rows, :1]])[None]
        expected = network.classify(network.norm(network.second(network.first(tokens))[0, 0]))
    assert scores.shape == (patches, 3) and torch.allclose(logits, expected, atol=1e-4)
    assert network.kept(patches) == kept


def test_dtp_transmils_shortcut_has_plain_autograds_gradients():
    network, bag = make("dtp-transmil"), torch.randn(600, 16)
    found = []
    for forward in (network.forward, lambda bag: Aggregator.forward(network, bag)):
        torch.manual_seed(1)
        found.append(gradients(network, forward(bag)[0]))
    assert all(torch.allclose(a, b, atol=1e-5) for a, b in zip(*found, strict=True))


def test_maxs_shortcut_has_plain_autograds_gradients_and_dropouts_spread():
    network, bag = make("max", 0), torch.randn(600, 16)
    quick, plain = (
        torch.autograd.grad(p.square().sum(), network.linear.weight)[0]
        for p in (network.pooled(bag), network.reduce(network.project(bag)))
    )
    assert torch.allclose(quick, plain, atol=1e-3)
    network = make("max", 0.5)
    with torch.no_grad():
        quick = torch.stack([network.pooled(bag) for _ in range(30)])
        plain = torch.stack([network.reduce(network.project(bag)) for _ in range(30)])
    assert quick.mean().item() == pytest.approx(plain.mean().item(), rel=0.01)
    assert quick.std(0).mean().item() == pytest.approx(plain.std(0).mean().item(), rel=0.05)


def test_loss_weights_and_schedule():
    assert loop.class_weights([0, 0, 0, 0, 1], 2, 1.5) == pytest.approx([2 / 9, 16 / 9])
    assert loop.focal_loss(torch.tensor([0.0, math.log(3)]), 1, 2.0, 2.0).item() == pytest.approx(
        -2 / 16 * math.log(0.75)
    )


@pytest.mark.parametrize("epochs", [1, 2, 8, 150])
def test_the_learning_rate_warms_up_and_then_follows_a_cosine(epochs):
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 1e-4)
    schedule, rates = loop.learning_rates(optimiser, Training(epochs=epochs)), []
    for _ in range(epochs):
        rates.append(optimiser.param_groups[0]["lr"])
        optimiser.step()
        schedule.step()
    warm = round(epochs / 10)
    cosine = (1 + np.cos(np.pi * np.arange(epochs - warm) / (epochs - warm))) / 2
    assert rates == pytest.approx(1e-4 * np.concatenate([np.arange(1, warm + 1) / warm, cosine]))


def test_the_threshold_lies_midway_between_neighbouring_logits():
    assert youden_threshold(np.array([0, 0, 1, 1], bool), np.array([-3.0, -2, 4, 9])) == 1
    assert youden_threshold(np.array([0, 1, 0, 0, 1, 1], bool), np.array([0.0, 1, 2, 3, 4, 5])) == 3.5


@pytest.mark.parametrize("name", AGGREGATORS)
def test_a_large_bag_in_parts_gives_what_it_gives_whole(name, monkeypatch):
    torch.manual_seed(0)
    network, bag = AGGREGATORS[name](16, 3).eval(), torch.randn(700, 16).half()
    logits, scores = network.pool(network.project(bag.float()))
    monkeypatch.setattr("ovascope.models.aggregators._PATCHES_AT_ONCE", 64)
    assert all(map(partial(torch.allclose, atol=1e-5), network.explain(bag), (logits, scores)))


def test_the_quick_product_has_the_plain_ones_values_and_gradients():
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((1500, 40), (256, 40), (256,))]
    quick, plain = product(*inputs), torch.nn.functional.linear(*inputs)
    sides = ((out, *torch.autograd.grad(out.sin().sum(), inputs)) for out in (quick, plain))
    assert all(map(partial(torch.allclose, atol=2e-3), *sides))
