"""Tests of the `stream` network with the shipped weights."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from hls_models import Runtime, Series, load_bundle, segment
from hls_models.execution.filtering import apply_lowpass
from hls_models.inference import encode_stretches, infer_posteriors
from hls_models.networks.stream.inference import load_network
from hls_models.simulation import compute_imu_samples, simulate_motion
from tests.support.models import requires_cuda
from tests.support.motion import START_MS, assert_records_match


@pytest.fixture(scope="module")
def bundle():
    return load_bundle()


@pytest.fixture(scope="module")
def samples():
    return simulate_motion([("rest", 40), ("walking", 100), ("rest", 70), ("running", 100), ("rest", 40)], seed=0)


@pytest.fixture(scope="module")
def expected(bundle, samples):
    return compute_posteriors(bundle, samples)


def compute_posteriors(bundle, samples, device="cpu", **options):
    runtime = Runtime.choose(device)
    features = encode_stretches([Series(samples, START_MS)], bundle, runtime, **options).features
    posteriors = [infer_posteriors(features, bundle, scale, runtime, **options) for scale in bundle.scale_names]
    return np.stack([posterior.values for (posterior,) in posteriors])


def test_posteriors_equal_plain_forward(bundle, samples, expected):
    decimated = torch.tensor(apply_lowpass(samples, bundle.preprocessing)[2::5].T[None])
    plain = torch.cat(load_network(bundle, "cpu")(decimated)).softmax(dim=1).transpose(1, 2)
    np.testing.assert_allclose(expected, plain, atol=1e-5)


@settings(max_examples=6)
@given(chunk_rows=st.integers(7, 400))
def test_posteriors_are_independent_of_chunk_size(bundle, samples, expected, chunk_rows):
    np.testing.assert_allclose(compute_posteriors(bundle, samples, chunk_rows=chunk_rows), expected, atol=1e-5)


@settings(max_examples=8)
@given(seed=st.integers(0, 1000), acc_sign=st.sampled_from([-1, 1]), gyro_sign=st.sampled_from([-1, 1]))
def test_posteriors_are_invariant_to_rotation_and_reflection(bundle, samples, expected, seed, acc_sign, gyro_sign):
    rotation = Rotation.random(rng=seed)
    rotated = np.c_[acc_sign * rotation.apply(samples[:, :3]), gyro_sign * rotation.apply(samples[:, 3:])]
    np.testing.assert_allclose(compute_posteriors(bundle, rotated.astype(np.float32)), expected, atol=1e-3)


@pytest.mark.parametrize("sample_count", [1, 99, 100, 250])
def test_segment_returns_no_records_when_stretch_is_very_short(bundle, samples, sample_count):
    assert segment([Series(samples[5000 : 5000 + sample_count], START_MS)], bundle) == []


@requires_cuda
def test_cuda_posteriors_equal_cpu_posteriors(bundle, samples, expected):
    np.testing.assert_allclose(compute_posteriors(bundle, samples, "cuda"), expected, atol=1e-3)


@pytest.mark.parametrize("gyroscope_column_count", [0, 3])
def test_segment_finds_the_gaits_when_the_gyroscope_is_absent_or_zero(bundle, samples, gyroscope_column_count):
    stretch = Series(np.pad(samples[:, :3], ((0, 0), (0, gyroscope_column_count))), START_MS)
    assert_records_match(segment([stretch], bundle), [("walking", 40, 140), ("running", 210, 310)])


@pytest.mark.parametrize(("frequency_hz", "acc_amplitude", "gyro_amplitude"), [(1, 0.8, 0.2), (1.8, 0.3, 0.1)])
def test_segment_finds_no_exercise_in_a_sway_or_a_vehicle(bundle, frequency_hz, acc_amplitude, gyro_amplitude):
    phases = 2 * np.pi * frequency_hz * np.arange(12_000)[:, None] / 100 + np.arange(6)
    samples = np.repeat([acc_amplitude, gyro_amplitude], 3) * np.sin(phases) + [0, 0, 9.81, 0, 0, 0]
    assert segment([Series(samples.astype(np.float32), START_MS)], bundle) == []


def test_segment_gives_other_exercise_for_arm_circles(bundle):
    angles = 2 * np.pi * 0.5 * np.arange(9000) / 100
    arm = Rotation.from_euler("YZ", np.c_[angles, 0.6 * np.sin(angles)])
    samples = compute_imu_samples(arm, arm, np.zeros((len(angles), 3)), np.random.default_rng(0))
    assert_records_match(segment([Series(samples, START_MS)], bundle), [("other_exercise", 0, 90)])
