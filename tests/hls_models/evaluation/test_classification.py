import numpy as np
import pytest

from hls_models.evaluation.classification import compute_macro_f1


@pytest.mark.parametrize(("classes", "expected"), [(None, (2 / 3 + 1 + 0) / 3), (np.array([0, 1]), (2 / 3 + 1) / 2)])
def test_compute_macro_f1_averages_the_selected_or_occurring_classes(classes, expected):
    assert compute_macro_f1(np.array([0, 0, 1]), np.array([0, 3, 1]), classes) == pytest.approx(expected)
