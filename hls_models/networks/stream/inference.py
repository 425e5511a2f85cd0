"""Inference with the `stream` network: one feature vector and one posterior row per whole second."""

import copy
import functools
from collections.abc import Callable
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from hls_models.core.bundle import Bundle, Scale
from hls_models.core.runtime import Runtime
from hls_models.core.series import SAMPLE_RATE_HZ, Series
from hls_models.execution.chunking import LazySeries
from hls_models.networks.stream.network import (
    DECIMATION,
    RATE_HZ,
    REHEARSAL_PREFIX,
    TRUNK_RADIUS_S,
    ConvBlock,
    StreamConfig,
    StreamNetwork,
)
from hls_models.networks.weights import load_weights


def build_features(filtered: Series, bundle: Bundle, runtime: Runtime) -> LazySeries:
    """Return the trunk's output, (seconds, width), for `filtered` samples at 100 Hz."""
    network = _load_folded_network(bundle, runtime.device)
    # Rows are aligned to wall-clock seconds, so that results do not depend on where a recording starts.
    start_index = round(-filtered.start_ms % 1000 / filtered.step_ms) % SAMPLE_RATE_HZ
    duration_s = max(len(filtered) - start_index, 0) // SAMPLE_RATE_HZ
    start_ms = round(filtered.start_ms + start_index * filtered.step_ms, -3) + 500
    # Decimation selects the center sample of each group.
    decimated = filtered.values[start_index + DECIMATION // 2 : start_index + duration_s * SAMPLE_RATE_HZ : DECIMATION]
    compute_rows = _build_row_function(network.compute_features, decimated, RATE_HZ, TRUNK_RADIUS_S, runtime)
    return LazySeries(compute_rows, duration_s, network.config.width, start_ms, step_ms=1000)


def build_posterior(features: Series, bundle: Bundle, scale: Scale, runtime: Runtime) -> LazySeries:
    """Return the posterior of `scale`, (seconds, classes + 1), for the trunk's output."""
    head = _load_folded_network(bundle, runtime.device).heads[bundle.scale_names.index(scale.name)]
    radius_s = scale.window_samples // SAMPLE_RATE_HZ // 2
    compute_rows = _build_row_function(lambda steps: head(steps).softmax(dim=1), features.values, 1, radius_s, runtime)
    return LazySeries(compute_rows, len(features), len(bundle.classes) + 1, features.start_ms, features.step_ms)


@functools.lru_cache(maxsize=4)
def load_network(bundle: Bundle, device: str) -> StreamNetwork:
    """Return the network of `bundle` on `device`."""
    network = StreamNetwork(len(bundle.classes) + 1, StreamConfig.from_json(bundle.config))
    weights = {key: value for key, value in bundle.weights.items() if not key.startswith(REHEARSAL_PREFIX)}
    return load_weights(network, weights).to(device)


@functools.lru_cache(maxsize=4)
def _load_folded_network(bundle: Bundle, device: str) -> StreamNetwork:
    """Return a copy of the network in which each BatchNorm is folded into its convolution."""
    network = copy.deepcopy(load_network(bundle, device))
    for block in [module for module in network.modules() if isinstance(module, ConvBlock)]:
        block[0] = fuse_conv_bn_eval(cast(nn.Conv2d, block[0]), cast(nn.BatchNorm2d, block[1]))
        del block[1]
    return network


def _build_row_function(
    layers: Callable[[Tensor], Tensor], values: NDArray[np.float32], rate_hz: int, radius_s: int, runtime: Runtime
) -> Callable[[int, int], Tensor]:
    """Apply `layers` with `radius_s` of context on each side, so that chunking does not change the result."""

    def compute_rows(start_s: int, end_s: int) -> Tensor:
        context_start_s = max(start_s - radius_s, 0)
        rows = values[context_start_s * rate_hz : (end_s + radius_s) * rate_hz]
        steps = torch.from_numpy(rows.T.copy()).to(runtime.device, torch.float32)
        return layers(steps[None])[0].T[start_s - context_start_s : end_s - context_start_s]

    return compute_rows
