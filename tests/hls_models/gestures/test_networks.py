import numpy as np
import pytest
import torch

from hls_models import Runtime
from hls_models.gestures.batching import PackedSequences
from hls_models.gestures.features import COLUMNS, extract_features
from hls_models.gestures.inference import compute_probabilities
from hls_models.gestures.networks import GestureNetwork
from hls_models.gestures.presets import Member
from tests.support.models import DEVICES


def predict_sequences(network, sequences, device):
    packed = PackedSequences.from_sequences(sequences)
    return compute_probabilities(network.to(device), packed, np.arange(len(sequences)), Runtime(device))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("architecture", ["se-transformer", "mamba", "triple-branch", "statistics"])
def test_predictions_are_independent_of_batch_padding(build_random_signals, architecture, device):
    torch.manual_seed(0)
    network = GestureNetwork(Member(architecture, "imu+", width=16, depth=2), 4).eval().requires_grad_(False)
    for parameter in network.parameters():
        parameter.add_(torch.randn_like(parameter) * 0.1)
    sequences = [extract_features(build_random_signals(length, length), 10) for length in (5, 200, 29, 30, 31, 32, 77)]
    sequences[2][:, COLUMNS["tof"][4::5]] = np.nan
    expected = [predict_sequences(network, [sequence], "cpu")[0] for sequence in sequences]
    batched = predict_sequences(network, sequences, device)
    np.testing.assert_allclose(batched, expected, atol=1e-5)
    assert batched.std(axis=0).min() > 1e-3
