import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_contracts.errors import RefusedError
from tests.data_contracts.parsing import ROW_INDEX, WAVE_SCRIPT, compute_motion_error, parse_content
from tests.support.export_variants import TIMES, group_into_packets
from tests.support.exports import build_si_table, format_tsv
from tests.support.motion import START_MS


@settings(max_examples=40)
@given(
    st.floats(97, 103), st.sampled_from([1, 5, 10]), st.integers(0, 4), st.sampled_from([0, 0.2]), st.integers(0, 99)
)
def test_clock_repair_tolerates_drift_jitter_and_packet_loss(rate_hz, packet_size, max_jitter_ms, loss_rate, seed):
    rng = np.random.default_rng(seed)
    table = build_si_table(WAVE_SCRIPT, rate_hz=rate_hz)
    packet_indices = np.arange(len(table)) // packet_size
    jitter_ms = rng.integers(-max_jitter_ms, max_jitter_ms + 1, len(table))[packet_indices]
    is_received = (rng.random(len(table)) >= loss_rate)[packet_indices]
    time_ms = table["time_ms"].to_numpy()[packet_indices * packet_size] + jitter_ms
    parsed = parse_content(table.with_columns(time_ms=time_ms).filter(is_received).write_csv())
    error = compute_motion_error(parsed.resample()).mean()
    if packet_size == 1 and loss_rate and max_jitter_ms:
        # The loss of a single sample is indistinguishable from jitter, so times are accurate only to a few samples.
        assert error < 0.25
    else:
        assert error < 0.05
        assert parsed.measures.rate_hz == pytest.approx(rate_hz, rel=0.01)
        assert parsed.measures.coverage == pytest.approx(np.count_nonzero(is_received) / len(table), abs=0.02)


@pytest.mark.parametrize("jitter_ms", [25, 45])
def test_clock_repair_distinguishes_packet_loss_from_large_jitter(jitter_ms):
    rng = np.random.default_rng(0)
    table = build_si_table([("wave", 300)])
    packet_indices = np.arange(len(table)) // 10
    time_ms = START_MS + packet_indices * 100 + rng.integers(-jitter_ms, jitter_ms, len(table))[packet_indices]
    table = table.with_columns(time_ms=time_ms).filter((rng.random(len(table)) > 0.2)[packet_indices])
    assert parse_content(table.write_csv()).measures.rate_hz == pytest.approx(100, rel=jitter_ms / 600)


def test_clock_repair_recovers_rate_when_receiver_timestamps_bursts(si_table):
    arrivals_ms = START_MS + np.cumsum(np.random.default_rng(0).choice([30, 30, 50, 60, 100, 150], 2000))
    table = si_table.with_columns(time_ms=arrivals_ms[np.searchsorted(arrivals_ms, si_table["time_ms"])])
    metrics = parse_content(table.write_csv()).measures
    assert (metrics.rate_hz, metrics.coverage) == (pytest.approx(100, rel=0.01), 1)


@pytest.mark.parametrize("copy_count", [2, 3])
def test_deduplication_keeps_stationary_samples_when_all_packets_repeat(huawei_table, copy_count):
    channels = pl.col("^(ACC|GYRO)_.$")
    partly_constant = pl.when(ROW_INDEX.is_between(2000, 3999)).then(channels.first()).otherwise(channels)
    table = group_into_packets(huawei_table.with_columns(partly_constant))
    original = parse_content(format_tsv(table))
    duplicated = parse_content(format_tsv(pl.concat([table] * copy_count).sort("ACC_TIME", maintain_order=True)))
    assert (original.measures.sample_count, duplicated.measures.duplicates_removed) == (6000, 6000 * (copy_count - 1))
    np.testing.assert_array_equal(duplicated.resample().samples, original.resample().samples)


def test_clock_repair_rejects_constant_timestamps(huawei_table):
    with pytest.raises(RefusedError, match="fewer than 2 distinct timestamps"):
        parse_content(format_tsv(huawei_table.with_columns(TIMES // 10**7 * 10**7)))


def test_clock_repair_rejects_period_below_minimum(si_table):
    with pytest.raises(RefusedError, match=r"period_ms=.* is below the minimum"):
        parse_content(si_table.with_columns(time_ms=(ROW_INDEX + 1) * 1e-318).write_csv())
