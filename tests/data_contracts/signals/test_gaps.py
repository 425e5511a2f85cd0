import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from data_contracts.signals.gaps import (
    compute_coverage,
    find_sampled_intervals_ms,
    iter_interpolated_blocks,
    iter_interpolated_stretches,
)
from data_contracts.signals.recording import Recording
from tests.data_contracts.parsing import ROW_INDEX, parse_content
from tests.support.exports import format_tsv
from tests.support.motion import START_MS


def test_gap_splits_stretch_only_when_longer_than_three_seconds(huawei_table):
    table = huawei_table.filter(~ROW_INDEX.is_between(1000, 1299), ~ROW_INDEX.is_between(3000, 3300))
    parsed = parse_content(format_tsv(table))
    recording = parsed.resample()
    metrics = parsed.measures
    assert len(recording.time_ms) == metrics.sample_count == 5399
    assert (metrics.gap_count, metrics.longest_gap_s, metrics.longest_stretch_s) == (2, 3.01, 30)
    assert (metrics.rate_hz, metrics.coverage) == (100, 5399 / 6000)
    stretches = [(start_ms - START_MS, len(samples)) for start_ms, samples in iter_interpolated_stretches(recording)]
    assert stretches == [(0, 3000), (33_010, 2699)]
    assert compute_coverage(find_sampled_intervals_ms(recording), START_MS + 5000, START_MS + 15_000) == 0.7


@given(st.lists(st.sampled_from([1, 1, 1, 2, 40, 301, 302]), min_size=1, max_size=30), st.sets(st.integers(0, 30)))
def test_block_boundaries_never_change_the_interpolated_samples(steps, boundaries):
    time_ms = START_MS + 10 * np.cumsum(steps)
    samples = np.random.default_rng(0).normal(size=(len(steps), 3)).astype(np.float32)

    def list_rows(parts):
        return [(start_ms + 10 * index, *row) for start_ms, values in parts for index, row in enumerate(values)]

    blocks = map(Recording, np.split(time_ms, sorted(boundaries)), np.split(samples, sorted(boundaries)), strict=True)
    expected = list_rows(iter_interpolated_stretches(Recording(time_ms, samples)))
    assert list_rows(iter_interpolated_blocks(blocks)) == expected
