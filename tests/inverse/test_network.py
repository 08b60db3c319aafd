import numpy as np
from torch import nn

from pysurr import recover
from pysurr.inverse.pinn import published_network
from pysurr.studies._force_cases import measured
from tests.inverse.support import CASE, duffing
from tests.modelica.support import needs_modelica

SINE, SHORT = CASE["Duffing, sine"], np.linspace(0, 15, 120)


def trained(**options):
    log = measured(SINE.response(SHORT), "xv", 0, np.random.default_rng(0))
    return recover(log, model=duffing(), unknown="f", values=SINE.values, **options)


@needs_modelica
def test_the_default_network_finds_a_smooth_force():
    recovery = trained(method="pinn")
    assert SINE.error(recovery["f"], SHORT) < 2
    assert recovery.table.names == ["f"]


def test_the_published_network_has_the_papers_layers():
    layers = list(published_network(3))
    assert [each.out_features for each in layers if isinstance(each, nn.Linear)] == [
        *(15, 30, 60, 120, 240, 120, 60, 30, 15, 3)
    ]
    assert sum(isinstance(each, nn.BatchNorm1d) for each in layers) == 5


@needs_modelica
def test_the_published_training_learns():
    early, later = (SINE.error(trained(method="pinn-paper", epochs=epochs)["f"], SHORT) for epochs in (1, 400))
    assert later < min(50, early / 2)
