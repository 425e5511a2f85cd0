import numpy as np
import pytest

from hls_models.gestures.metrics import compute_score


def test_compute_score_matches_a_worked_example():
    true = np.array([0, 0, 1, 1, 2, 3])
    predicted = np.array([0, 1, 1, 2, 3, 0])
    is_target = np.array([True, True, False, False])
    # Binary: TP = 3, FP = 1, FN = 1. Macro: both targets and the merged non-target class have an F1 of 1/2.
    assert compute_score(true, predicted, is_target) == pytest.approx((3 / 4 + 1 / 2) / 2)
    assert compute_score(true, predicted, None) == pytest.approx((1 / 2 + 1 / 2 + 0 + 0) / 4)
    assert compute_score(np.array([0, 5]), np.array([0, 5]), None) == 1
