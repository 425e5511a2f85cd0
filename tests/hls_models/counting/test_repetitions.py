import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hls_models import Series, count_repetitions
from hls_models.simulation import simulate_motion


def simulate_set(periods_s, rest_s=0.0):
    """Simulate one forearm raise for each of `periods_s`, with a second harmonic, between two rests."""
    ends_s = np.cumsum([0, *periods_s])
    phase = 2 * np.pi * np.interp(np.arange(-rest_s, ends_s[-1] + rest_s, 0.01), ends_s, np.arange(len(ends_s)))
    angle = 0.8 * (1 - np.cos(phase))
    values = np.c_[9.81 * np.cos(angle) + 2 * np.sin(2 * phase), 9.81 * np.sin(angle), np.sin(phase)]
    return (values + np.random.default_rng(0).normal(0, 0.2, values.shape)).astype(np.float32)


@pytest.mark.parametrize("rest_s", [0, 4])
@pytest.mark.parametrize(("expected", "period_s"), [(3, 2.5), (5, 6), (8, 1.5), (13, 3), (27, 0.8)])
def test_set_with_irregular_tempo_is_counted(expected, period_s, rest_s):
    periods_s = period_s * np.random.default_rng(expected).uniform(0.9, 1.1, expected)
    assert count_repetitions(Series(simulate_set(periods_s, rest_s), 0)) == expected


@pytest.mark.parametrize(("expected", "periods_s"), [(500, (3, 1.8)), (900, (0.5, 0.33))])
def test_long_record_with_drifting_tempo_is_counted(expected, periods_s):
    values = simulate_set(np.linspace(*periods_s, expected))
    assert count_repetitions(Series(values, 0)) == pytest.approx(expected, abs=2)


def test_pause_is_not_counted():
    values = np.concatenate([simulate_set([2] * 6, rest_s=4), simulate_set([2] * 7, rest_s=4)])
    assert count_repetitions(Series(values, 0)) == 13


def test_count_is_invariant_to_orientation_wrist_and_gyroscope():
    mirrored = -Rotation.from_rotvec([1, 2, 0.5]).apply(simulate_set([2] * 7))
    assert count_repetitions(Series(np.c_[mirrored, np.ones_like(mirrored)].astype(np.float32), 0)) == 7


@pytest.mark.parametrize(
    "values",
    [
        np.ones((1, 3)),
        np.ones((30, 6)),
        np.zeros((3000, 3)),
        np.random.default_rng(0).normal(5, 1, (3000, 3)),
        simulate_set([3], rest_s=5),
        simulate_motion([("rest", 30)], seed=0),
    ],
    ids=["one_sample", "short", "constant", "noise", "one_movement", "rest"],
)
def test_motion_without_repetition_counts_zero(values):
    assert count_repetitions(Series(values.astype(np.float32), 0)) == 0
