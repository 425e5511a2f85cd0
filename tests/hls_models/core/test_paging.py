import numpy as np
import pytest

from hls_models.core.paging import SeriesGrid, build_paged_stretches

VALUES = np.arange(20, dtype=np.float32).reshape(10, 2)
GRIDS = [SeriesGrid(3, 0, 10), SeriesGrid(0, 5000, 10), SeriesGrid(7, 9000, 10)]


@pytest.mark.parametrize("key", [np.s_[:], np.s_[1:2], np.s_[2:99, 1], np.s_[-2:, :1], np.s_[2:1]])
def test_paged_stretches_slice_like_arrays(key):
    stretches = build_paged_stretches(lambda start, end: VALUES[start:end], GRIDS, width=2)
    for stretch, expected in zip(stretches, np.split(VALUES, [3, 3]), strict=True):
        np.testing.assert_array_equal(stretch.values[key], expected[key], strict=True)


@pytest.mark.parametrize("operation", [np.asarray, lambda values: values[::2], lambda values: values[0]])
def test_paged_series_rejects_other_operations(operation):
    stretch, *_ = build_paged_stretches(lambda start, end: VALUES[start:end], GRIDS, width=2)
    with pytest.raises(TypeError, match="expected a slice"):
        operation(stretch.values)
