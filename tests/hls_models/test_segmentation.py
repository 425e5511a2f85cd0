import numpy as np
import pytest
import torch
from scipy.signal import butter, filtfilt

from hls_models import ModelError, Runtime, Series, segment
from hls_models.inference import encode_stretches, infer_posteriors
from tests.support.models import DEVICES
from tests.support.motion import START_MS, assert_records_match, simulate_workout

ZEROS = np.zeros((1500, 6), np.float32)


def test_encode_stretches_applies_the_papers_filter(bundle):
    samples = np.random.default_rng(0).normal(size=(1500, 6)).astype(np.float32)
    encoding = encode_stretches([Series(samples, 0)], bundle, Runtime())
    expected = filtfilt(*butter(4, 40 / 50), samples.astype(float), axis=0)
    assert np.abs(expected - samples).max() > 0.5
    np.testing.assert_allclose(encoding.features[0].values, expected, atol=1e-5)
    np.testing.assert_allclose(encoding.motion[0].values[:, 0], np.linalg.norm(expected[:, :3], axis=1), atol=1e-5)


def test_segment_uses_remaining_scales_when_stretch_is_shorter_than_a_window(bundle):
    samples = simulate_workout(np.arange(250) / 100, [("wave", 3)])
    stretches = [Series(samples[:1], 0), Series(samples[:150], 10_000), Series(samples[:9], 20_000)]
    assert [len(posterior) for posterior in infer_posteriors(stretches, bundle, "2s", Runtime())] == [0, 0, 0]
    (record,) = segment(stretches, bundle, bundle.policy.override({"min_duration_s": 0, "median_steps": 1}))
    assert (record.activity, record.start_ms, record.end_ms) == ("wave", 10_000, 11_490)


@pytest.mark.parametrize("device", DEVICES)
def test_segment_finds_records_and_preserves_torch_thread_count(bundle, device):
    thread_count = torch.get_num_threads()
    stretches = [Series(simulate_workout(np.arange(8000) / 100), START_MS)]
    assert_records_match(segment(stretches, bundle, runtime=Runtime.choose(device)))
    assert torch.get_num_threads() == thread_count


@pytest.mark.parametrize(
    ("stretches", "message"),
    [
        ([Series(ZEROS.T, 0)], "shape"),
        ([Series(ZEROS * np.nan, 0)], "NaN"),
        ([Series(ZEROS, 0, step_ms=20)], "100 Hz"),
        ([Series(ZEROS, 0), Series(ZEROS, 1000)], "start_ms=1000.*last_ms=14990"),
    ],
)
def test_segment_raises_when_stretches_are_invalid(bundle, stretches, message):
    with pytest.raises(ModelError, match=message):
        segment(stretches, bundle)


def test_segment_names_the_gyroscope_when_the_bundle_requires_one(bundle):
    with pytest.raises(ModelError, match=r"stretches\[1\].*requires a gyroscope"):
        segment([Series(ZEROS, 0), Series(ZEROS[:, :3], 60_000)], bundle)
