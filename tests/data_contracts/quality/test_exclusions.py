import numpy as np
import polars as pl
import pytest

from data_contracts.errors import RefusedError
from data_contracts.signals.recording import CHANNELS
from hls_models.simulation import simulate_motion
from tests.data_contracts.parsing import ROW_INDEX, find_violation, parse_table
from tests.support.motion import START_MS

ACC = pl.col(CHANNELS[:3])
GYRO = pl.col(CHANNELS[3:])
TIME = pl.col("time_ms")
ROW_COUNT = 40_000
IS_FAULTY = ROW_INDEX.is_between(10_000, 15_999)  # From 100 s to 160 s.


@pytest.fixture(scope="module")
def table():
    samples = simulate_motion([("rest", 20), ("running", 360), ("rest", 20)], seed=0)
    return pl.DataFrame(samples, schema=CHANNELS).with_columns(time_ms=START_MS + 10 * ROW_INDEX)


def generate_noise(mean, std, seed=0):
    return pl.lit(pl.Series(np.random.default_rng(seed).normal(mean, std, ROW_COUNT)))


def replace_where(table, condition, values):
    return table.with_columns(
        pl.when(condition).then(value).otherwise(name).alias(name) for name, value in values.items()
    )


FROZEN_GYRO = {name: generate_noise(0.4, 0.01, seed) for seed, name in enumerate(CHANNELS[3:])}
VIBRATION = FROZEN_GYRO | {"acc_x": 0, "acc_y": 4 * (ROW_INDEX * 1.9).sin(), "acc_z": generate_noise(9.81, 0.5)}
GYRO_FAULTS = [
    ("the gyroscope has no samples", dict.fromkeys(CHANNELS[3:], float("nan"))),
    ("a gyroscope axis is stuck or has only noise", dict.fromkeys(CHANNELS[3:], 0)),
    ("a gyroscope axis is stuck or has only noise", {"gyro_y": 0.3}),
    ("a gyroscope axis is stuck or has only noise", {"gyro_y": generate_noise(0, 0.02)}),
    ("a gyroscope axis is stuck or has only noise", FROZEN_GYRO),
    ("the gyroscope repeats the accelerometer", {f"gyro_{axis}": pl.col(f"acc_{axis}") / 5 for axis in "xyz"}),
]
OTHER_FAULTS = [
    ("the accelerometer has no numbers", dict.fromkeys(CHANNELS, float("nan"))),
    ("the accelerometer has only zeros", dict.fromkeys(CHANNELS, 0)),
    ("the acceleration is implausible", {name: pl.col(name) * 102 for name in CHANNELS[:3]}),
    ("an accelerometer axis is stuck or has only noise", {"acc_x": 2}),
    ("an accelerometer axis is stuck or has only noise", {"acc_x": generate_noise(0, 0.05)}),
    ("the device vibrates", VIBRATION | {"acc_x": generate_noise(0, 0.5)}),
    ("the clock jumped", {"time_ms": TIME + 129_000_000}),
    ("the clock jumped", {"time_ms": TIME - 90_000}),
]


def list_exclusions(parsed):
    items = parsed.exclusions.intervals_by_cause.items()
    return {cause: ((intervals - START_MS) / 1000).tolist() for cause, intervals in items if len(intervals)}


@pytest.mark.parametrize(("cause", "values"), GYRO_FAULTS + OTHER_FAULTS)
def test_partial_fault_becomes_a_gap_and_keeps_the_rest(table, cause, values):
    parsed = parse_table(replace_where(table, IS_FAULTY, values))
    assert find_violation(parsed) is None
    assert list_exclusions(parsed) == {cause: [pytest.approx([100, 160], abs=8)]}
    assert parsed.measures.excluded_s == pytest.approx(60, abs=16)
    recording = parsed.resample()
    rows = (recording.time_ms - START_MS) // 10
    assert len(rows) / 100 == pytest.approx(400 - parsed.measures.excluded_s, abs=0.05)
    np.testing.assert_allclose(recording.samples, table.select(CHANNELS).to_numpy()[rows], atol=1e-4)
    assert sum(quarter.recorded_s for quarter in parsed.measures.quarter_hours) == pytest.approx(len(rows) / 100, abs=2)


@pytest.mark.parametrize(("cause", "values"), GYRO_FAULTS)
def test_dead_gyroscope_leaves_an_accelerometer_only_recording(table, cause, values):
    parsed = parse_table(replace_where(table, ROW_INDEX > 5000, values))
    assert (parsed.exclusions.gyro_defect, parsed.measures.gyro_rate_hz, parsed.measures.excluded_s) == (cause, None, 0)
    np.testing.assert_allclose(parsed.resample().samples, table.select(ACC), atol=1e-4)
    assert find_violation(parsed, requires_gyroscope=False) is None
    assert "requires a gyroscope" in find_violation(parsed)


@pytest.mark.parametrize("channels", [CHANNELS, CHANNELS[:3]])
def test_vibration_for_most_of_a_recording_is_excluded(table, channels):
    values = VIBRATION | {"acc_x": generate_noise(0, 0.5)}
    parsed = parse_table(replace_where(table, ROW_INDEX >= 8000, values).select(TIME, *channels))
    assert list_exclusions(parsed) == {"the device vibrates": [pytest.approx([80, 400], abs=2)]}
    assert (parsed.measures.channel_count, find_violation(parsed, requires_gyroscope=False)) == (len(channels), None)


def test_clock_that_is_set_back_excludes_the_time_that_it_repeats(table):
    parsed = parse_table(replace_where(table, ROW_INDEX >= 20_000, {"time_ms": TIME - 30_003}))
    assert list_exclusions(parsed) == {"the clock jumped": [pytest.approx([170, 200], abs=0.1)]}
    assert find_violation(parsed) is None


def test_two_devices_with_the_same_times_are_rejected(table):
    with pytest.raises(RefusedError, match="two different sets of samples"):
        parse_table(pl.concat([table, table.with_columns(ACC + 0.5)]))


@pytest.mark.parametrize("order", [(0, 2, 1, 3), (3, 2, 1, 0), (1, 3, 0, 2), (2, 0, 3, 1)])
def test_parts_in_another_order_are_sorted_and_not_excluded(table, order):
    parsed = parse_table(pl.concat(table.slice(index * 10_000, 10_000) for index in order))
    assert (list_exclusions(parsed), parsed.measures.sample_count) == ({}, ROW_COUNT)


def test_recording_of_zeros_is_rejected(table):
    with pytest.raises(RefusedError, match="All values are zero"):
        parse_table(table.with_columns(pl.col(CHANNELS) * 0))
