import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hls_models import PAPER_POLICY, Policy, Series
from hls_models.decoding import trl
from tests.support.motion import build_record


def build_stretch(labels, start_ms=0, seed=0):
    """Build a confident posterior for a 3 s window, and random motion for the same interval."""
    posterior = np.eye(6, dtype=np.float32)[labels] * 0.94 + 0.01
    motion = np.random.default_rng(seed).normal(10, 1, (len(labels) * 100 + 200, 1)).astype(np.float32)
    return Series(posterior, start_ms + 1500, 1000), Series(motion, start_ms)


def decode_stretches(stretches, policy):
    return trl.decode_records(*zip(*stretches, strict=True), "abcde", policy)


def test_record_steps_follow_runs_in_enum_order():
    steps = list(trl.Step)
    expected = steps[steps.index(trl.Step.RUNS) + 1 :]
    assert list(trl.build_record_steps([], [], "a", Policy(), lambda _: None)) == expected
    assert list(trl.RECORD_STEP_FIELDS) == expected


def test_find_runs_reads_no_field_of_a_record_step():
    posterior, motion = build_stretch([0] * 20 + [1] * 30 + [0] * 20)
    policy = Policy()
    for name in itertools.chain(*trl.RECORD_STEP_FIELDS.values()):
        assert hasattr(policy, name)
        object.__setattr__(policy, name, None)
    assert trl.find_runs([posterior], [motion], "a", policy) == trl.find_runs([posterior], [motion], "a", Policy())


def test_merge_records_averages_pairwise_and_stops_at_a_long_gap_or_another_class():
    mergeable = [build_record("a", 0, 10, 0.2), build_record("a", 69, 80, 0.6), build_record("a", 90, 100, 1.0)]
    separate = [build_record("a", 160, 170), build_record("b", 171, 172), build_record("a", 173, 180)]
    assert trl.merge_records(mergeable + separate, PAPER_POLICY) == [build_record("a", 0, 100, 0.7), *separate]


def test_merge_records_weights_confidence_by_duration_when_power_is_one():
    records = [build_record("a", 0, 90, 0.9), build_record("a", 95, 105, 0.4)]
    (merged,) = trl.merge_records(records, Policy(merge_duration_power=1))
    assert merged.confidence == pytest.approx(0.85)


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (("b", 100, 150, 0.9), [("a", 0, 100, 0.5), ("b", 100, 150, 0.9)]),
        (("a", 90, 150, 0.9), [("a", 0, 150, 0.5)]),
        (("a", 80, 90, 0.9), [("a", 0, 100, 0.5)]),
        (("b", 90, 150, 0.9), [("a", 0, 95, 0.5), ("b", 95, 150, 0.9)]),
        (("b", 90, 150, 0.5), [("a", 0, 100, 0.5), ("b", 100, 150, 0.5)]),
        (("b", 90, 100, 0.4), [("a", 0, 100, 0.5)]),
    ],
)
def test_resolve_overlaps_merges_or_trims_by_class_and_confidence(later, expected):
    resolved = trl.resolve_overlaps([build_record(*later), build_record("a", 0, 100, 0.5)])
    assert resolved == [build_record(*row) for row in expected]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 30), st.integers(1, 30), st.floats(0, 1))))
def test_resolve_overlaps_returns_disjoint_non_empty_records(rows):
    records = [build_record(name, start_s, start_s + length_s, score) for name, start_s, length_s, score in rows]
    resolved = trl.resolve_overlaps(records)
    assert all(record.start_ms < record.end_ms for record in resolved)
    assert all(earlier.end_ms <= later.start_ms for earlier, later in itertools.pairwise(resolved))


def test_select_top_k_prefers_one_record_per_class():
    rows = [("a", 0, 1, 0.7), ("a", 1, 2, 0.9), ("a", 2, 3, 0.8), ("b", 3, 4, 0.5)]
    records = [build_record(*row) for row in rows]
    assert trl.select_top_k(records, PAPER_POLICY) == records[1:]


def test_filters_have_inclusive_thresholds():
    records = [build_record("a", 0, 179.99, 0.449), build_record("a", 0, 180, 0.45)]
    assert trl.filter_by_duration(records, PAPER_POLICY) == records[1:]
    assert trl.filter_by_confidence(records, PAPER_POLICY) == records[1:]


def test_decode_records_limits_record_count_only_with_paper_policy():
    stretches = [build_stretch(np.repeat([1, 0, 2, 0, 3, 0, 4, 0, 5], 240))]
    assert [record.activity for record in decode_stretches(stretches, Policy())] == list("abcde")
    assert len(decode_stretches(stretches, PAPER_POLICY)) == 3


@pytest.mark.parametrize(("gap_s", "expected_count"), [(30, 1), (61, 2), (7200, 2)])
def test_decode_records_merges_stretches_only_when_gap_is_short(gap_s, expected_count):
    stretches = [build_stretch([1] * 240), build_stretch([1] * 240, (242 + gap_s) * 1000)]
    assert len(decode_stretches(stretches, PAPER_POLICY)) == expected_count


@pytest.mark.parametrize("duration_s", [100, 3600])
def test_decode_records_returns_nothing_when_device_is_stationary(duration_s):
    posterior, motion = build_stretch([2] * duration_s)
    policy = Policy(min_duration_s=20)
    assert len(decode_stretches([(posterior, motion)], policy)) == 1
    assert decode_stretches([(posterior, replace(motion, values=9.81 + motion.values * 0.03))], policy) == []


def test_decode_records_ignores_a_stationary_interval_shorter_than_still_min_s():
    posterior, motion = build_stretch([2] * 600)
    motion.values[20_000:29_000] = 9.81
    assert len(decode_stretches([(posterior, motion)], PAPER_POLICY)) == 1


BOUTS = st.lists(st.tuples(st.integers(0, 2), st.integers(1, 25)), min_size=1, max_size=6)


@given(
    layout=st.lists(st.tuples(BOUTS, st.integers(4, 90)), min_size=1, max_size=4),
    merge_gap_s=st.sampled_from([0, 10, 60]),
    run_margin_s=st.sampled_from([0, 1.5, 8]),
)
def test_decode_records_returns_disjoint_records_within_the_data(layout, merge_gap_s, run_margin_s):
    stretches = []
    start_ms = 0
    for bouts, gap_s in layout:
        stretches.append(build_stretch(np.repeat(*zip(*bouts, strict=True)), start_ms, seed=gap_s))
        start_ms = stretches[-1][1].last_ms + gap_s * 1000
    policy = Policy(merge_gap_s=merge_gap_s, run_margin_s=run_margin_s, min_duration_s=0, min_confidence=0)
    records = decode_stretches(stretches, policy)
    assert all(earlier.end_ms <= later.start_ms for earlier, later in itertools.pairwise(records))
    for record in records:
        assert 0 <= record.start_ms < record.end_ms <= stretches[-1][1].last_ms
        for (_, earlier), (_, later) in itertools.pairwise(stretches):
            if later.start_ms - earlier.last_ms > merge_gap_s * 1000:
                assert record.end_ms <= earlier.last_ms or record.start_ms >= later.start_ms


def test_decode_records_merges_across_a_fragment_of_another_class():
    stretches = [build_stretch([1] * 100 + [2] * 8 + [1] * 100)]
    policy = Policy(min_duration_s=50, refine_radius_s=0, mean_steps=1, median_steps=1)
    assert len(decode_stretches(stretches, policy)) == 2
    (record,) = decode_stretches(stretches, replace(policy, min_run_s=12))
    assert record.duration_s == pytest.approx(210, abs=1)


def test_decode_records_retains_a_short_run_when_it_continues_after_a_gap():
    stretches = [build_stretch([0] * 20 + [1] * 4), build_stretch([1] * 100, start_ms=40_000)]
    policy = Policy(min_run_s=12, min_duration_s=50, refine_radius_s=0, mean_steps=1, median_steps=1)
    assert [record.start_ms for record in decode_stretches(stretches, policy)] == [20_000]
