import numpy as np
import pytest
import torch
from helpers import section

from ovascope.core.progress import finish
from ovascope.features import encoder
from ovascope.features.devices import has_bfloat16
from ovascope.features.extractors import EXTRACTORS
from ovascope.features.similarity import unit
from ovascope.features.spot_checks import SpotChecks
from ovascope.features.weights import find_weights

PATCHES = np.stack([section()[0][y : y + 256, 600:856] for y in range(0, 1000, 100)])


@pytest.mark.skipif(not has_bfloat16(), reason="this CPU has no bfloat16")
@pytest.mark.parametrize("name", ["resnet18", "dinov2-small"])
def test_bfloat16_meets_the_rule_in_any_batch(name):
    network = encoder.Encoder(finish(find_weights(EXTRACTORS[name])), "cpu")
    quick = unit(network(PATCHES))
    regrouped = unit(np.vstack([network(PATCHES[:1]), network(PATCHES[:0:-1].copy())[::-1]]))
    assert network.dtype == torch.bfloat16 and (quick * regrouped).sum(axis=1).min() > 0.9999
    network.quick = None
    cosines = (quick * unit(network(PATCHES))).sum(axis=1)
    assert 0.9995 < cosines.mean() < 0.999999 and cosines.min() > 0.995  # so it did round


def test_bfloat16_that_strays_gives_way_to_the_quick_copy_in_single_precision(tiny, monkeypatch):
    monkeypatch.setattr(encoder, "quick_dtype", lambda device: torch.float32)
    expected = encoder.Encoder(tiny.weights, "cpu")(PATCHES)
    network = encoder.Encoder(tiny.weights, "cpu")
    network.dtype, network.quick = torch.bfloat16, lambda images: torch.rand(len(images), 96)
    assert network(PATCHES) == pytest.approx(expected, abs=2e-3)
    assert network.dtype == torch.float32 and isinstance(network.quick, torch.nn.Module)


@pytest.mark.parametrize(
    ("cosines", "accepted"),
    [
        ([0.9999], True),
        ([0.9988, 0.9999, 0.9999, 0.9999], True),  # the odd poor patch
        ([0.9993], False),  # no patch is poor, but the mean is
        ([0.99999] * 15 + [0.994], False),  # the mean is good, but one patch is not
    ],
)
def test_spot_checks_hold_the_mean_and_the_worst_to_the_rule(cosines, accepted):
    checks, coming = SpotChecks(), iter(cosines * 2000)
    verdicts = [checks.accept([next(coming), next(coming)]) for _ in range(1000) if checks.are_due()]
    assert all(verdicts) == accepted
    assert not accepted or 10 <= len(verdicts) < 20
