import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hls_models.evaluation.metrics import compare_records, compute_scores
from tests.support.motion import build_record


def test_compute_scores_matches_a_worked_example():
    truth = [build_record("a", 0, 100), build_record("b", 200, 300), build_record("a", 400, 500)]
    # The last prediction has an IoU of exactly 0.5.
    predicted = [build_record("a", 10, 96), build_record("a", 200, 300), build_record("a", 450, 500)]
    scores = compute_scores(
        [
            compare_records(predicted, truth, "ann", 1),
            compare_records(truth[:1], truth[:1], "bob", 2),
            compare_records([build_record("b", 0, 9)], [], "cat", 3),
        ]
    )
    assert (scores.tp, scores.fp, scores.fn) == (2, 3, 2)
    assert scores.micro_f1 == pytest.approx(4 / 9)
    assert scores.mean_user_f1 == pytest.approx((1 / 3 + 1) / 2)
    assert scores.matched_iou == pytest.approx((0.86 + 1) / 2)
    assert (scores.boundary_mae_s, scores.duration_mae_s, scores.fp_per_hour) == (3.5, 7, 0.5)
    assert (scores.per_class["a"].f1, scores.per_class["b"].f1) == (pytest.approx(4 / 7), 0)
    assert scores.micro_f1_ci is None


@st.composite
def generate_records(draw):
    intervals = itertools.pairwise(sorted(draw(st.sets(st.integers(0, 14), max_size=6))))
    return [build_record(draw(st.sampled_from("ab")), *interval) for interval in intervals if draw(st.booleans())]


@given(generate_records(), generate_records())
def test_compare_records_finds_as_many_matches_as_brute_force(predicted, truth):
    def is_match(left, right):
        left_s, right_s = (set(range(record.start_ms, record.end_ms, 1000)) for record in (left, right))
        return left.activity == right.activity and 2 * len(left_s & right_s) > len(left_s | right_s)

    shorter, longer = sorted([predicted, truth], key=len)
    assignments = itertools.permutations(longer, len(shorter))
    match_count = max(list(map(is_match, shorter, assignment)).count(True) for assignment in assignments)
    comparison = compare_records(predicted, truth, "ann", 1)
    assert len(comparison.matches) == match_count
    assert len(comparison.false) == len(predicted) - match_count
    assert len(comparison.missed) == len(truth) - match_count


def test_confidence_interval_resamples_subjects_instead_of_recordings():
    truth = [build_record("a", 0, 100)]
    comparisons = [compare_records(truth if subject else [], truth, str(subject), 1) for subject in range(6)]
    lower, upper = compute_scores(comparisons).micro_f1_ci
    assert lower < 10 / 11 < upper == 1
    assert compute_scores(comparisons * 20).micro_f1_ci == pytest.approx((lower, upper))
    assert compute_scores(comparisons[:4] * 20).micro_f1_ci is None
