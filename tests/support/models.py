"""Networks with fixed or random weights. Imports only pytest and the dependencies of `hls_models`."""

import io
import json
import pickle
import zipfile

import numpy as np
import pytest
import torch

from hls_models import Bundle, Policy
from hls_models.core.bundle import ModelCard, Preprocessing, Scale
from hls_models.networks.cnn_bilstm.network import CnnBiLstm
from tests.support.motion import CLASSES

requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
DEVICES = ("cpu", pytest.param("cuda", marks=requires_cuda))

PUBLISHED_NAMES = {
    "branches.0.conv": "branch1.0", "branches.0.norm": "branch1.1",
    "branches.1.conv": "branch2.0", "branches.1.norm": "branch2.1",
    "branches.2.conv": "branch3.0", "branches.2.norm": "branch3.1",
    "path.0.conv": "conv_merge.0", "path.0.norm": "conv_merge.1",
    "path.1.conv": "conv_merge.4", "path.1.norm": "conv_merge.5",
    "path.2.conv": "conv_merge.8", "path.2.norm": "conv_merge.9",
    "head": "classifier", "lstm": "lstm",
}  # fmt: skip


def build_bundle(network, windows, policy):
    scales = tuple(Scale(f"{window // 100}s", window, 100) for window in windows)
    weights = {
        f"{scale.name}.{key}": value.numpy().copy() for scale in scales for key, value in network.state_dict().items()
    }
    return Bundle("cnn-bilstm", weights, Preprocessing(scales), CLASSES, policy, 20.0, ModelCard("Simulated.", {}))


def build_deterministic_bundle(windows=(100, 200)):
    """Build a CNN-BiLSTM bundle whose logit for each class is the mean positive angular velocity about one axis."""
    network = CnnBiLstm(3).requires_grad_(False)
    for name, parameter in network.named_parameters():
        parameter.fill_(1 if name.endswith("norm.weight") else 0)
    for channel in range(2):
        network.branches[0].conv.weight[channel, 3 + channel, 1] = 1
        for block in network.path:
            block.conv.weight[channel, channel, block.conv.padding[0]] = 1
        network.head[0].weight[channel, channel] = network.head[3].weight[channel, channel] = 1
        network.head[6].weight[1 + channel, channel] = 8
    network.head[6].bias[0] = 6
    weights = (1.0,) * len(windows)
    policy = Policy(
        stable_weights=weights, boundary_weights=weights, merge_gap_s=10, min_duration_s=5, refine_radius_s=0
    )
    return build_bundle(network, windows, policy)


def build_random_network(seed=0):
    """Build a network with random weights and statistics, scaled so that the outputs respond to every input step."""
    torch.manual_seed(seed)
    network = CnnBiLstm(3).eval().requires_grad_(False)
    for name, value in network.state_dict().items():
        if name.endswith(("running_var", "std", "norm.weight")):
            value.uniform_(0.5, 1.5)
        elif name.endswith(("mean", "norm.bias")):
            value.normal_(0, 0.3)
        elif "weight" in name:
            value.mul_(2)
    return network


def write_checkpoints(directory, numpy_core="numpy._core"):
    """Write random checkpoints in the published layout, with `numpy_core` as the module name in the pickles."""

    def rename_numpy_module(data):
        return data.replace(b"numpy._core", numpy_core.encode())

    directory.mkdir(parents=True)
    state = {
        published_prefix + key.removeprefix(prefix): value
        for key, value in build_random_network().state_dict().items()
        for prefix, published_prefix in PUBLISHED_NAMES.items()
        if key.startswith(prefix)
    }
    checkpoint = io.BytesIO()
    torch.save({"model_state_dict": state, "val_f1": np.float64(0.75)}, checkpoint)
    for scale in ("3s", "5s", "8s"):
        with zipfile.ZipFile(checkpoint) as source, zipfile.ZipFile(directory / f"best_{scale}.pth", "w") as target:
            for name in source.namelist():
                target.writestr(name, rename_numpy_module(source.read(name)))
        normalization = {"mean": np.zeros(6), "std": np.full(6, 1000, dtype=np.float32)}
        (directory / f"norm_params_{scale}.pkl").write_bytes(
            rename_numpy_module(pickle.dumps(normalization, protocol=3))
        )
    config = {
        "models": ["unselected_model"],
        "selected_models": {scale: f"best_{scale}" for scale in ("8s", "3s", "5s")},
        "window_configs": [{"suffix": f"{s}s", "window_size": s * 100, "window_step": 100} for s in (3, 5, 8)],
    }
    (directory / "ensemble_config.json").write_text(json.dumps(config))
