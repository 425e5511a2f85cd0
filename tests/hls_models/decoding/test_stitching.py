import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hls_models import Series
from hls_models.decoding.stitching import build_slices, stitch_slices


def build_slice(start_ms, duration_s, value=None, span=None):
    """Build a slice whose posterior and motion equal `value`, or their own time in seconds if `value` is None."""

    def build_series(series_start_ms, step_ms, width):
        time_s = (series_start_ms + np.arange(0, duration_s * 1000, step_ms)) / 1000
        column = time_s if value is None else np.full_like(time_s, value)
        return Series(np.tile(column[:, None], width).astype(np.float32), series_start_ms, step_ms)

    (result,) = build_slices([build_series(start_ms + 500, 1000, 2)], [build_series(start_ms, 10, 1)], span)
    return result


def remove_posterior(source):
    return replace(source, fused=replace(source.fused, values=source.fused.values[:0]))


@pytest.mark.parametrize(
    ("span", "expected"),
    [
        (None, [(0, 4990), (10_000, 14_990)]),
        ((2000, 12_000), [(2000, 4990), (10_000, 12_000)]),
        ((4990, 9999), [(4990, 4990)]),
        ((5000, 9999), []),
    ],
)
def test_build_slices_clips_to_the_closed_span(span, expected):
    sources = [build_slice(0, 5), build_slice(10_000, 5)]
    slices = build_slices([source.fused for source in sources], [source.motion for source in sources], span)
    assert [(source.first_ms, source.last_ms) for source in slices] == expected


def test_stitch_slices_returns_empty_lists_when_there_are_no_stretches():
    assert stitch_slices([], [build_slice(0, 5)], 1000) == ([], [])


def test_stitch_slices_returns_stretches_unchanged_in_time_order_when_gap_exceeds_the_limit():
    earlier = build_slice(130, 5)
    later = build_slice(earlier.last_ms + 1001, 5)
    fused, motion = stitch_slices([later, earlier], [build_slice(2000, 8, value=9)], max_gap_ms=1000)
    assert fused == [earlier.fused, later.fused]
    assert motion == [earlier.motion, later.motion]


def test_stitch_slices_interpolates_a_gap_equal_to_the_limit():
    stretches = [build_slice(0, 3, value=0), build_slice(6000, 3, value=4)]
    (fused,), (motion,) = stitch_slices(stretches, [], max_gap_ms=3010)
    assert fused.values[:, 0].tolist() == [0, 0, 0, 1, 2, 3, 4, 4, 4]
    np.testing.assert_allclose(motion.values[:, 0], np.interp(np.arange(900), [299, 600], [0, 4]), atol=1e-6)


@pytest.mark.parametrize(("order", "expected"), [(1, [1, 1, 2, 2, 2, 2]), (-1, [1, 1, 1, 1, 2, 2])])
def test_stitch_slices_prefers_the_later_list_entry_when_stretches_overlap(order, expected):
    stretches = [build_slice(0, 4, value=1), build_slice(2000, 4, value=2)][::order]
    (fused,), (motion,) = stitch_slices(stretches, [], 1000)
    assert fused.values[:, 1].tolist() == expected
    assert motion.values[:, 0].tolist() == np.repeat(expected, 100).tolist()


def test_stitch_slices_measures_the_gap_from_the_latest_end_when_stretches_are_nested():
    stretches = [build_slice(0, 20), build_slice(2000, 2), build_slice(20_000, 5)]
    (fused,), _ = stitch_slices(stretches, [], 1000)
    assert len(fused) == 25


def test_stitch_slices_applies_boundary_tiles_only_within_their_span():
    stretches = [build_slice(0, 4, value=1), build_slice(4000, 4, value=2)]
    tiles = [build_slice(1000, 6, value=9, span=(3000, 4990)), build_slice(60_000, 6, value=7)]
    (fused,), (motion,) = stitch_slices(stretches, tiles, 1000)
    expected = [1, 1, 1, 9, 9, 2, 2, 2]
    assert fused.values[:, 0].tolist() == expected
    assert motion.values[:, 0].tolist() == np.repeat(expected, 100).tolist()


def test_stitch_slices_resamples_posteriors_to_the_center_of_each_second():
    stretches = [build_slice(200, 5), build_slice(5200, 5)]
    assert not any(stretch.is_second_aligned for stretch in stretches)
    (fused,), _ = stitch_slices(stretches, [], 1000)
    assert (fused.start_ms, fused.step_ms) == (1500, 1000)
    # At 5.5 s, the second stretch replicates its first row, which is at 5.7 s.
    np.testing.assert_allclose(fused.values[:, 0], [1.5, 2.5, 3.5, 4.5, 5.7, 6.5, 7.5, 8.5, 9.5], atol=1e-6)


def test_stitch_slices_interpolates_the_posterior_of_a_stretch_that_has_none():
    stretches = [build_slice(0, 3, value=0), remove_posterior(build_slice(3000, 1, value=9)), build_slice(4000, 3, 2)]
    (fused,), (motion,) = stitch_slices(stretches, [], 1000)
    assert fused.values[:, 0].tolist() == [0, 0, 0, 1, 2, 2, 2]
    assert motion.values[:, 0][350] == 9


def test_stitch_slices_returns_only_motion_when_no_stretch_has_a_posterior():
    (fused,), (motion,) = stitch_slices([remove_posterior(build_slice(ms, 1)) for ms in (0, 1000)], [], 1000)
    assert (len(fused), len(motion)) == (0, 200)


@given(split_times_s=st.sets(st.integers(1, 29), min_size=1, max_size=5), data=st.data())
def test_stitch_slices_reconstructs_a_series_that_was_split_at_whole_seconds(split_times_s, data):
    intervals_s = itertools.pairwise([0, *sorted(split_times_s), 30])
    stretches = [build_slice(start_s * 1000, end_s - start_s) for start_s, end_s in intervals_s]
    (fused,), (motion,) = stitch_slices(data.draw(st.permutations(stretches)), [], max_gap_ms=10)
    expected = build_slice(0, 30)
    assert (fused.start_ms, motion.start_ms) == (500, 0)
    np.testing.assert_array_equal(fused.values[:], expected.fused.values)
    np.testing.assert_array_equal(motion.values[:], expected.motion.values)


@given(st.integers(0, 2000), st.integers(1, 400))
def test_any_row_range_of_a_stitched_series_equals_that_part_of_the_whole(start_index, row_count):
    stretches = [build_slice(2230, 4), build_slice(9000, 3, value=7), build_slice(11_004, 5), build_slice(18_700, 4)]
    (fused,), (motion,) = stitch_slices(stretches, [build_slice(3000, 5, value=1, span=(4000, 7000))], 3010)
    for series, scale in ((motion, 1), (fused, 100)):
        rows = slice(start_index // scale, (start_index + row_count) // scale + 1)
        np.testing.assert_array_equal(series.values[rows], series.values[:][rows])
