import numpy as np
import pytest

from hls_models import Series
from tasks.reports.charts.time_bins import TimeBins
from tasks.timeline.intervals import Interval
from tests.support.motion import DAY_MS, START_MS

BOUNDARY_MS = START_MS + 40_007_000


@pytest.fixture
def bins():
    return TimeBins.from_interval(Interval(START_MS, START_MS + DAY_MS - 10), [BOUNDARY_MS])


def test_compute_means_resolves_a_boundary_with_few_bins(bins):
    day = Series((np.arange(86_400) >= 40_007).astype(np.float32)[:, None], START_MS + 500, 1000)
    (means,) = bins.compute_means([day])
    assert len(means) < 4000
    assert set(means) == {0, 1}
    assert bins.edges_ms[means.argmax()] == BOUNDARY_MS


def test_compute_missing_fractions_adds_up_to_the_gap(bins):
    sampled_intervals = [Interval(START_MS, START_MS + 5000), Interval(START_MS + 65_000, START_MS + DAY_MS)]
    assert bins.compute_missing_fractions(sampled_intervals) @ np.diff(bins.edges_ms) == pytest.approx(60_000)
