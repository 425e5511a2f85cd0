import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hls_models import ModelError, Series, count_repetitions, count_steps
from hls_models.counting.steps import count_steps_per_second
from hls_models.simulation import simulate_motion
from tests.support.motion import START_MS

SCRIPT = (("rest", 30), ("walking", 40), ("rest", 45), ("running", 30), ("walking", 15), ("rest", 20))


@pytest.fixture(scope="module")
def samples():
    return simulate_motion(SCRIPT, seed=0)


@pytest.mark.parametrize(("gait", "cadence_hz"), [("walking", 1.7), ("running", 2.7), ("rest", 0)])
def test_count_matches_simulated_cadence(gait, cadence_hz):
    series = Series(simulate_motion([(gait, 60)], seed=1), START_MS)
    assert count_steps(series) == pytest.approx(60 * cadence_hz, rel=0.07)  # The simulator varies it by 5%.


@pytest.mark.parametrize("cadence_hz", [1.5, 1.8, 2.1])
def test_walk_with_still_arm_is_counted(cadence_hz):
    phase = 2 * np.pi * cadence_hz * np.arange(6000) / 100
    values = np.random.default_rng(0).normal(0, 0.5, (6000, 3))
    values[:, 2] += 9.81 + 1.8 * np.sin(phase) + 0.5 * np.sin(2 * phase)
    assert count_steps(Series(values.astype(np.float32), START_MS)) == pytest.approx(60 * cadence_hz, rel=0.04)


def test_steps_are_in_the_seconds_of_gait(samples):
    steps = count_steps_per_second(Series(samples, START_MS)).values[:, 0]
    assert steps[33:67].min() > 1.5
    assert not steps[:27].any()
    assert not steps[73:112].any()


def test_rows_are_invariant_to_orientation_wrist_and_gyroscope(samples):
    mirrored = -Rotation.from_rotvec([1, 2, 0.5]).apply(samples[:, :3]).astype(np.float32)
    expected = count_steps_per_second(Series(samples, START_MS)).values
    np.testing.assert_allclose(count_steps_per_second(Series(mirrored, START_MS)).values, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("offset_ms", "sample_count", "row_count"), [(0, 1, 1), (999, 1, 1), (995, 2, 2), (0, 100, 1), (1010, 100, 2)]
)
def test_each_touched_clock_second_has_a_row(samples, offset_ms, sample_count, row_count):
    steps = count_steps_per_second(Series(samples[:sample_count], START_MS + offset_ms))
    assert (steps.start_ms, steps.step_ms) == (START_MS + offset_ms // 1000 * 1000, 1000)
    assert steps.values.shape == (row_count, 1)
    assert steps.values.dtype == np.float32


def test_partial_second_is_not_extrapolated(samples):
    steps = count_steps_per_second(Series(samples[4000:6000], START_MS + 900)).values[:, 0]
    assert steps[0] < 0.2 < 1.5 < steps[1]


@pytest.mark.parametrize("offset_ms", [0, 1237])
def test_blocks_with_20_s_of_context_give_the_same_rows(samples, offset_ms):
    values = np.tile(samples, (11, 1))  # Longer than an internal block.
    values[8000:11000] = values[8000]  # Still frames, which the network skips.
    series = Series(values, START_MS + offset_ms)
    expected = count_steps_per_second(series)
    for row in [*range(0, 180, 7), 1795]:
        start_ms = expected.start_ms + 1000 * row
        start, end = np.searchsorted(series.time_ms, [start_ms - 20_000, start_ms + 27_000])
        block = count_steps_per_second(Series(values[start:end], int(series.time_ms[start])))
        actual = block.values[(start_ms - block.start_ms) // 1000 :][:7]
        np.testing.assert_allclose(actual, expected.values[row : row + 7], atol=1e-4)


@pytest.mark.parametrize("count", [count_steps, count_repetitions])
@pytest.mark.parametrize(
    ("values", "step_ms", "message"),
    [
        (np.ones((0, 3)), 10, "shape"),
        (np.ones((50, 4)), 10, "shape"),
        (np.ones((50, 3)), 20, "step_ms=20"),
        (np.full((50, 6), np.nan), 10, "NaN"),
    ],
)
def test_invalid_series_raises_model_error(count, values, step_ms, message):
    with pytest.raises(ModelError, match=message):
        count(Series(values.astype(np.float32), START_MS, step_ms))
