from dataclasses import replace

import pytest
import torch

from hls_models.training.job import Session
from hls_models.training.loop import Schedule, optimize_network
from tests.support.models import DEVICES

SCHEDULE = Schedule(8, 1.0, 0.0, cycle_count=2, ema_decay=0.9993)


def fit_bias(compute_loss, schedule, session):
    options = {"seed": 0, "checkpoint_key": None, "label": ""}
    return optimize_network(lambda: torch.nn.Linear(1, 1), compute_loss, schedule, session, **options).bias.item()


def test_schedule_restarts_learning_rate_and_warms_up_ema_decay():
    assert [SCHEDULE.compute_learning_rate(step) for step in (0, 2, 4, 6)] == pytest.approx([1, 0.5, 1, 0.5])
    assert [SCHEDULE.compute_ema_decay(step) for step in (1, 10**6)] == [0.1, 0.9993]


@pytest.mark.parametrize("device", DEVICES)
def test_optimize_network_returns_moving_average_when_ema_decay_is_set(device):
    biases = []

    def compute_loss(network, _rng):
        biases.append(network.bias.item())
        return network.bias.sum()

    final_bias = fit_bias(compute_loss, replace(SCHEDULE, ema_decay=0), Session(device))
    expected = 0
    for step, bias in enumerate([*biases[1:], final_bias]):
        expected += (bias - expected) * 9 / (step + 9)
    assert fit_bias(compute_loss, SCHEDULE, Session(device)) == pytest.approx(expected)


@pytest.mark.parametrize("device", DEVICES)
def test_optimize_network_restores_optimizer_and_moving_average_when_resumed(device, tmp_path):
    def compute_loss(network, _rng):
        return (network.bias - torch.randn_like(network.bias)).square().sum()

    session = Session(device, tmp_path, checkpoint_interval_s=0)
    partial_bias = fit_bias(compute_loss, SCHEDULE, replace(session, track=lambda steps, _: steps[:3]))
    assert len(list(tmp_path.glob("*.pt"))) == 1
    assert (
        fit_bias(compute_loss, SCHEDULE, session) == fit_bias(compute_loss, SCHEDULE, Session(device)) != partial_bias
    )
