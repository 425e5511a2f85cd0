import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_contracts.devices.profiles import get_builtin_profile
from data_contracts.readers.export_reader import read_stream
from data_contracts.readers.format_reader import SampleStream
from data_contracts.signals.raw_samples import RowCounts, SampleBlock, SensorSamples
from tests.data_contracts.parsing import ROW_INDEX, WAVE_SCRIPT, compute_motion_error, parse_content
from tests.support.exports import build_huawei_table, build_si_table, format_tsv
from tests.support.motion import START_MS, simulate_workout


def simulate_sensor(rate_hz, offset_ms, channels):
    time_ms = np.arange(3000 + offset_ms, 50_000, 1000 / rate_hz)
    return SensorSamples(START_MS + time_ms, simulate_workout(time_ms / 1000, WAVE_SCRIPT)[:, channels].T.copy())


@pytest.mark.parametrize("rate_hz", [20, 25, 50, 62.5, 97, 103, 128, 200, 400])
def test_resampling_recovers_motion_at_any_constant_rate(rate_hz):
    parsed = parse_content(build_si_table(WAVE_SCRIPT, rate_hz=rate_hz).write_csv())
    assert parsed.measures.rate_hz == pytest.approx(rate_hz, rel=1e-3)
    assert parsed.measures.coverage == 1
    assert compute_motion_error(parsed.resample())[50:-50].max() < 0.06


def test_resampling_applies_anti_aliasing_filter():
    interference = 3 * np.sin(2 * np.pi * 90 * np.arange(12_000) / 200)
    table = build_si_table(WAVE_SCRIPT, rate_hz=200).with_columns(pl.col("acc_y") + interference)
    assert compute_motion_error(parse_content(table.write_csv()).resample())[50:-50].max() < 0.05


@settings(max_examples=25)
@given(st.floats(20, 400), st.floats(20, 400), st.integers(-2000, 2000), st.integers(300, 7000))
def test_resampling_recovers_motion_for_any_rates_and_block_size(acc_hz, gyro_hz, offset_ms, block_rows):
    sensors = {"acc": simulate_sensor(acc_hz, 0, slice(3)), "gyro": simulate_sensor(gyro_hz, offset_ms, slice(3, 6))}
    parsed = read_stream(SampleStream(get_builtin_profile("si"), [SampleBlock(sensors, RowCounts())]))
    recording = parsed.resample()
    blocks = list(parsed.iter_blocks(block_rows))
    np.testing.assert_array_equal(np.concatenate([block.time_ms for block in blocks]), recording.time_ms)
    np.testing.assert_allclose(np.concatenate([block.samples for block in blocks]), recording.samples, atol=1e-5)
    assert recording.time_ms[0] == START_MS + 3000 + max(offset_ms, 0)
    assert set(np.diff(recording.time_ms)) == {10}
    assert compute_motion_error(recording)[60:-60].max() < 0.03


def test_resampling_aligns_sensors_with_separate_clocks(huawei_table):
    gyro_columns = build_huawei_table([("wave", 61)])[25:6025].select("^GYRO_.*$")
    recording = parse_content(format_tsv(huawei_table.with_columns(gyro_columns))).resample()
    assert recording.time_ms[0] == START_MS + 250
    assert compute_motion_error(recording).max() < 0.002


def test_sparse_interval_becomes_gap(si_table):
    table = si_table.filter(~ROW_INDEX.is_between(1000, 5000) | (ROW_INDEX % 100 == 0))
    metrics = parse_content(table.write_csv()).measures
    assert metrics.longest_gap_s > 30
    assert metrics.sparse_dropped > 30
