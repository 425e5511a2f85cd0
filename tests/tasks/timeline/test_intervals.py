from hypothesis import given
from hypothesis import strategies as st

from tasks.timeline.intervals import Interval, get_bounding_interval, merge_intervals

INTERVALS = st.builds(
    lambda start_ms, length_ms: Interval(start_ms, start_ms + length_ms), st.integers(0, 60), st.integers(1, 9)
)


def list_times(*intervals):
    return {time_ms for interval in intervals for time_ms in range(*interval)}


@given(INTERVALS, INTERVALS)
def test_overlap_and_clipping_match_the_sets_of_times(first, second):
    assert first.overlaps_with(second) == bool(list_times(first) & list_times(second))
    assert list_times(first.clip_to(second)) == list_times(first) & list_times(second)
    assert {time_ms for time_ms in range(80) if first.contains_time(time_ms)} == list_times(first)


@given(st.lists(INTERVALS, min_size=1))
def test_merging_keeps_exactly_the_same_times(intervals):
    merged = merge_intervals(intervals)
    assert list_times(*merged) == list_times(*intervals)
    assert all(interval.end_ms not in list_times(*merged) for interval in merged)
    assert get_bounding_interval(merged) == (min(list_times(*intervals)), max(list_times(*intervals)) + 1)


def test_expansion_stops_at_a_larger_gap():
    others = [Interval(0, 5), Interval(23, 30), Interval(33, 35), Interval(39, 50)]
    assert Interval(10, 20).expand_to_connected(others, max_gap_ms=3) == (10, 35)
