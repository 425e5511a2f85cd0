"""Convert checkpoints in the paper's published layout to a bundle."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hls_models.core.bundle import Bundle, ModelCard, Preprocessing, Scale, Weights
from hls_models.core.errors import ModelError
from hls_models.core.policy import Policy
from hls_models.core.series import CHANNEL_COUNT, SAMPLE_RATE_HZ
from hls_models.networks.cnn_bilstm.network import CnnBiLstm
from hls_models.networks.cnn_bilstm.restricted_pickle import read_arrays, read_checkpoint
from hls_models.networks.weights import export_weights

_CONFIG_FILE = "ensemble_config.json"
PUBLISHED_CLASSES = ("badminton", "rope_skipping", "dumbbell_fly", "running", "table_tennis")

# The layout does not record the training rate. The paper's sports were recorded at 100 Hz; for other
# classes, this is the lowest rate at which the network has been checked.
_CUSTOM_CLASSES_MIN_RATE_HZ = 20.0
_COUNTS_PER_SI_UNIT = np.repeat([4096 / 9.80665, 180 / np.pi / 0.07], 3)
_LAYER_NAME_MAP = {
    **{f"branch{i + 1}.{j}": f"branches.{i}.{part}" for i in range(3) for j, part in enumerate(["conv", "norm"])},
    **{f"conv_merge.{4 * i + j}": f"path.{i}.{part}" for i in range(3) for j, part in enumerate(["conv", "norm"])},
    **{f"classifier.{i}": f"head.{i}" for i in (0, 3, 6)},
}


def import_checkpoints(
    fetch_file: Callable[[str], Path], classes: Sequence[str] | None = None, lowest_rate_hz: float | None = None
) -> Bundle:
    """Convert the checkpoints of every scale to one bundle.

    Args:
        fetch_file: Returns the local path of a file of the layout, given its name.
        classes: The class names without background; by default, the paper's.
        lowest_rate_hz: The minimum sampling rate that the bundle accepts; by default, derived from `classes`.
    """
    classes = tuple(classes or PUBLISHED_CLASSES)
    stems = _read_config(fetch_file(_CONFIG_FILE))
    weights: dict[str, NDArray[Any]] = {}
    accuracy = {}
    for scale, stem in stems.items():
        path = fetch_file(f"{stem}.pth")
        checkpoint = read_checkpoint(path)
        state = _rename_state_keys(checkpoint, path) | _read_normalization(fetch_file(f"norm_params_{scale.name}.pkl"))
        weights |= {f"{scale.name}.{key}": value for key, value in _validate_state(state, classes, path).items()}
        if "val_f1" in checkpoint:
            accuracy[f"{scale.name} window F1, as stated in the checkpoint"] = float(checkpoint["val_f1"])

    assumed_rate_hz = SAMPLE_RATE_HZ if classes == PUBLISHED_CLASSES else _CUSTOM_CLASSES_MIN_RATE_HZ
    equal_weights = (1.0,) * len(stems)
    return Bundle(
        architecture="cnn-bilstm",
        weights=weights,
        preprocessing=Preprocessing(tuple(stems)),
        classes=classes,
        policy=Policy() if len(stems) == 3 else Policy(stable_weights=equal_weights, boundary_weights=equal_weights),
        lowest_rate_hz=float(lowest_rate_hz or assumed_rate_hz),
        card=ModelCard("Unknown: imported checkpoints do not record it.", accuracy),
    )


def _read_config(path: Path) -> dict[Scale, str]:
    """Return the file stem of each scale's selected checkpoint, shortest scale first."""
    try:
        config = json.loads(path.read_bytes())
        windows = {window["suffix"]: window for window in config["window_configs"]}
        stems = {
            Scale(name, int(windows[name]["window_size"]), int(windows[name]["window_step"])): str(stem)
            for name, stem in config["selected_models"].items()
        }
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path} has no valid selected_models and window_configs ({error!r}).") from error
    if not stems:
        raise ModelError(f"{path}: selected_models is empty.")
    for scale, stem in stems.items():
        if not all(re.fullmatch(r"\w[\w.-]*", name) for name in (scale.name, stem)):
            raise ModelError(f"{path}: {scale.name!r} and {stem!r} must be plain names, not paths.")
        if scale.window_samples < 100 or scale.hop_samples < 1:
            raise ModelError(
                f"{path}: scale {scale.name} has window_size={scale.window_samples} and "
                f"window_step={scale.hop_samples}; the minimums are 100 and 1."
            )
    return dict(sorted(stems.items(), key=lambda item: item[0].window_samples))


def _rename_state_keys(checkpoint: Any, path: Path) -> dict[str, Tensor]:
    if not isinstance(checkpoint, Mapping) or not isinstance(checkpoint.get("model_state_dict"), Mapping):
        raise ModelError(f"{path} has no model_state_dict.")
    state = {}
    for key, value in checkpoint["model_state_dict"].items():
        layer, _, parameter = str(key).rpartition(".")
        state[f"{_LAYER_NAME_MAP.get(layer, layer)}.{parameter}"] = value
    return state


def _read_normalization(path: Path) -> dict[str, Tensor]:
    """Read the mean and standard deviation, and convert them from Huawei counts to SI units."""
    stored = read_arrays(path)
    try:
        mean, std = (np.reshape(stored[key], CHANNEL_COUNT) / _COUNTS_PER_SI_UNIT for key in ("mean", "std"))
    except (IndexError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path} does not contain a mean and a std of {CHANNEL_COUNT} channels.") from error
    if not (np.isfinite([mean, std]).all() and (std > 0).all()):
        raise ModelError(f"{path}: mean={mean} and std={std} must be finite, and std must be greater than 0.")
    return {"mean": torch.tensor(mean), "std": torch.tensor(std)}


def _validate_state(state: Mapping[str, Tensor], classes: Sequence[str], path: Path) -> Weights:
    output_bias = state.get("head.6.bias")
    if isinstance(output_bias, Tensor) and output_bias.numel() != len(classes) + 1:
        raise ModelError(
            f"{path} has {output_bias.numel() - 1} classes besides background, but {len(classes)} are named in "
            f"classes={list(classes)}. Specify one name per class."
        )
    network = CnnBiLstm(len(classes) + 1)
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        raise ModelError(f"{path} is not the paper's network. {' '.join(str(error).split())}") from error
    if not all(value.isfinite().all() for value in network.state_dict().values()):
        raise ModelError(f"{path} contains NaN or infinite weights.")
    return export_weights(network)
