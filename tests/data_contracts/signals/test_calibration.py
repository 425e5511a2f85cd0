import numpy as np
import pytest

from data_contracts.readers.array_reader import open_array_stream
from data_contracts.readers.export_reader import read_stream
from data_contracts.signals.recording import GRAVITY
from tests.support.motion import START_MS

GAIN = np.array([1.03, 0.96, 1.01])
OFFSET = np.array([0.08, -0.05, 0.02]) * GRAVITY
POSTURE_ROWS = 3000


def simulate_postures(directions):
    """Return the true and the measured acceleration of a device that rests in each of `directions` for 30 s."""
    true_values = np.repeat(GRAVITY * directions / np.linalg.norm(directions, axis=1, keepdims=True), POSTURE_ROWS, 0)
    true_values += np.random.default_rng(1).normal(0, 0.03, true_values.shape)
    return true_values, (true_values - OFFSET) / GAIN


def parse_samples(samples):
    return read_stream(open_array_stream(START_MS + 10 * np.arange(len(samples)), samples))


@pytest.mark.parametrize("filler", [None, (0, 0, 0), (3, 4, 10)])
def test_calibration_recovers_gain_and_offset_and_ignores_filler(filler):
    true_values, measured = simulate_postures(np.random.default_rng(0).normal(size=(30, 3)))
    parsed = parse_samples(np.concatenate([measured, np.tile(filler, (200_000, 1))]) if filler else measured)
    np.testing.assert_allclose(parsed.calibration.gain[:, 0], GAIN, atol=1e-3)
    np.testing.assert_allclose(parsed.resample().samples[: len(true_values)], true_values, atol=0.01)
    assert parsed.measures.calibration_error_before_mg > 40
    assert parsed.measures.calibration_error_after_mg < 1


@pytest.mark.parametrize(
    "directions",
    [np.abs(np.random.default_rng(0).normal(size=(30, 3))), np.array([[1, 1, 1], [-1, -1, -1]] * 5)],
    ids=["one octant", "two opposite orientations"],
)
def test_samples_are_unchanged_unless_still_periods_cover_the_sphere(directions):
    _, measured = simulate_postures(directions)
    parsed = parse_samples(measured)
    np.testing.assert_array_equal(parsed.resample().samples, measured.astype(np.float32))
    assert (parsed.measures.calibration_error_before_mg > 10, parsed.measures.calibration_error_after_mg) == (
        True,
        None,
    )
