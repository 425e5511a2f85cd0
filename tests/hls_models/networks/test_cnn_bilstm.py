import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hls_models import Policy, Runtime, Series
from hls_models.inference import infer_posteriors
from hls_models.networks.cnn_bilstm.network import CnnBiLstm
from hls_models.networks.cnn_bilstm.optimized import OptimizedCnnBiLstm
from tests.support.models import build_bundle, build_random_network, requires_cuda
from tests.support.motion import START_MS


@pytest.fixture(scope="module")
def network():
    return build_random_network()


@pytest.fixture(scope="module")
def bundle(network):
    return build_bundle(network, (300, 500, 800), Policy())


@pytest.fixture(scope="module")
def samples():
    return np.random.default_rng(0).normal(size=(1500, 6)).astype(np.float32)


def run_plain_forward(network, samples, window, hop):
    return network(torch.tensor(samples).unfold(0, window, hop).transpose(1, 2)).softmax(1).numpy()


def run_optimized_forward(network, samples, window, hop, precision="float32"):
    optimized = OptimizedCnnBiLstm(network, Runtime("cpu", precision))
    with torch.inference_mode():
        return optimized.compute_posteriors(torch.tensor(samples), window, hop)


def test_network_has_the_papers_parameter_count():
    assert sum(parameter.numel() for parameter in CnnBiLstm(6).parameters()) == 1_409_990


@pytest.mark.parametrize("window", [300, 500, 800])
@pytest.mark.parametrize(
    ("device", "precision", "tolerance"),
    [
        ("cpu", "float32", 1e-5),
        pytest.param("cuda", "float32", 1e-4, marks=requires_cuda),
        pytest.param("cuda", "float16", 4e-3, marks=requires_cuda),
    ],
)
def test_infer_posteriors_equals_plain_forward(network, bundle, samples, window, device, precision, tolerance):
    runtime = Runtime(device, precision)
    (posterior,) = infer_posteriors([Series(samples, START_MS)], bundle, f"{window // 100}s", runtime)
    expected = run_plain_forward(network, samples, window, 100)
    assert np.ptp(expected, axis=0).max() > 0.01
    np.testing.assert_allclose(posterior.values, expected, atol=tolerance)
    assert (posterior.start_ms, posterior.step_ms) == (START_MS + window * 5, 1000)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_optimized_forward_is_close_to_plain_forward_when_precision_is_reduced(network, samples, precision):
    actual = run_optimized_forward(network, samples[:300], 100, 100, precision)
    np.testing.assert_allclose(actual, run_plain_forward(network, samples[:300], 100, 100), atol=0.01)


@settings(max_examples=30)
@given(window=st.integers(100, 220), hop=st.integers(1, 130), extra_samples=st.integers(0, 150))
def test_optimized_forward_equals_plain_forward_for_any_window_and_hop(network, samples, window, hop, extra_samples):
    arguments = (network, samples[: window + extra_samples], window, hop)
    np.testing.assert_allclose(run_optimized_forward(*arguments), run_plain_forward(*arguments), atol=1e-5)


@settings(max_examples=6)
@given(chunk_rows=st.integers(1, 13))
def test_posteriors_are_independent_of_chunk_size(network, bundle, samples, chunk_rows):
    (posterior,) = infer_posteriors([Series(samples, 0)], bundle, "3s", Runtime(), chunk_rows=chunk_rows)
    np.testing.assert_allclose(posterior.values, run_plain_forward(network, samples, 300, 100), atol=1e-5)
