"""Neither the reader's block size nor the partition size of clock repair changes a result."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_contracts.errors import RefusedError
from data_contracts.readers.array_reader import open_array_stream
from data_contracts.readers.export_reader import read_stream
from data_contracts.signals.raw_samples import RowCounts, SampleBlock, SensorSamples
from tests.support.motion import START_MS, simulate_workout

ROWS = np.arange(12_000)
SAMPLES = simulate_workout(ROWS / 100, [("wave", 120)])
ROW_ORDERS = {
    "sorted": ROWS,
    "newest first": ROWS[::-1],
    "halves swapped": np.roll(ROWS, 5000),
    "sent twice": np.r_[ROWS, ROWS],
    "a gap": np.r_[ROWS[:3000], ROWS[4000:]],
}


def split_stream(stream, block_rows):
    (block,) = stream.blocks
    slices = [slice(start, start + block_rows) for start in range(0, block.counts.total, block_rows)]
    blocks = [
        SampleBlock(
            {name: SensorSamples(s.time_ms[rows], s.values[:, rows]) for name, s in block.sensors.items()}, RowCounts()
        )
        for rows in slices
    ]
    return replace(stream, blocks=[*blocks, SampleBlock({}, block.counts)])


@settings(max_examples=30)
@given(st.sampled_from(sorted(ROW_ORDERS)), st.integers(50, 5000), st.integers(1500, 9000), st.sampled_from([1, 10]))
def test_block_and_partition_size_do_not_change_the_result(order, block_rows, partition_rows, packet_size):
    rows = ROW_ORDERS[order]
    samples = SAMPLES.copy()
    samples[7000:7500] = samples[[600, 9001]] = np.nan
    stream = open_array_stream(START_MS + rows // packet_size * packet_size * 10, samples[rows])
    expected = read_stream(stream)
    assert read_stream(split_stream(stream, block_rows)).measures == expected.measures
    parsed = read_stream(stream, partition_rows)
    assert (parsed.value_digests, parsed.measures.gap_count) == (expected.value_digests, expected.measures.gap_count)
    np.testing.assert_array_equal(parsed.resample().time_ms, expected.resample().time_ms)
    if packet_size == 1:  # A packet that lacks a row is spread between knots, which depend on the partition.
        np.testing.assert_allclose(parsed.resample().samples, expected.resample().samples, atol=1e-4)


def test_stopped_clock_is_rejected_before_its_rows_are_loaded():
    with pytest.raises(RefusedError, match="rows have one timestamp"):
        read_stream(open_array_stream(START_MS + 10 * ROWS.clip(max=2000), SAMPLES), partition_rows=1000)


def test_rows_that_are_all_written_twice_keep_the_rate():
    rows = np.repeat(ROWS, 2)
    metrics = read_stream(open_array_stream(START_MS + 10 * rows, SAMPLES[rows])).measures
    assert (metrics.rate_hz, metrics.duplicates_removed, metrics.sample_count) == (100, 12_000, 12_000)
