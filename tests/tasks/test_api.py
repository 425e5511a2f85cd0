import numpy as np
import pytest
from scipy.signal import resample_poly

from hls_models import load_bundle
from hls_models.simulation import simulate_motion
from tasks.api import RefusedError, segment_arrays
from tests.support.motion import START_MS, assert_records_match


@pytest.mark.parametrize("rate_hz", [20, 25, 50, 104, 200])
def test_segment_arrays_finds_the_same_records_at_any_rate(rate_hz):
    script = [("rest", 40), ("walking", 100), ("rest", 70), ("running", 100), ("rest", 40)]
    samples = resample_poly(simulate_motion(script, seed=0), rate_hz, 100, padtype="line")
    records = segment_arrays(START_MS + np.arange(len(samples)) * 1000 / rate_hz, samples, load_bundle())
    assert_records_match(records, [("walking", 40, 140), ("running", 210, 310)])


def test_segment_arrays_names_the_remedy_for_datetime64_times():
    times = (START_MS + 10 * np.arange(1000)).astype("datetime64[ms]")
    with pytest.raises(RefusedError, match="time_ms"):
        segment_arrays(times, np.zeros((1000, 6)), load_bundle())
