"""Inference with the CNN-BiLSTM: one posterior row per complete window."""

import functools

import torch
from torch import Tensor

from hls_models.core.bundle import Bundle, Scale
from hls_models.core.runtime import Runtime
from hls_models.core.series import SAMPLE_STEP_MS, Series
from hls_models.execution.chunking import LazySeries
from hls_models.networks.cnn_bilstm.network import CnnBiLstm
from hls_models.networks.cnn_bilstm.optimized import OptimizedCnnBiLstm
from hls_models.networks.weights import load_weights


def build_posterior(filtered: Series, bundle: Bundle, scale: Scale, runtime: Runtime) -> LazySeries:
    """Return the posterior of `scale`, (windows, classes + 1), for `filtered` samples at 100 Hz."""
    window = scale.window_samples
    hop = scale.hop_samples
    network = _load_optimized_network(bundle, scale.name, runtime)

    def compute_rows(start_index: int, end_index: int) -> Tensor:
        samples = torch.tensor(filtered.values[start_index * hop : (end_index - 1) * hop + window])
        return network.compute_posteriors(samples, window, hop)

    return LazySeries(
        compute_rows,
        length=max((len(filtered) - window) // hop + 1, 0),
        width=len(bundle.classes) + 1,
        start_ms=filtered.start_ms + window // 2 * SAMPLE_STEP_MS,
        step_ms=hop * SAMPLE_STEP_MS,
    )


def load_plain_network(bundle: Bundle, scale: str) -> CnnBiLstm:
    """Return the unoptimized network of `scale` on the CPU."""
    return load_weights(CnnBiLstm(len(bundle.classes) + 1), bundle.weights, prefix=f"{scale}.")


@functools.lru_cache(maxsize=8)
def _load_optimized_network(bundle: Bundle, scale: str, runtime: Runtime) -> OptimizedCnnBiLstm:
    return OptimizedCnnBiLstm(load_plain_network(bundle, scale), runtime)
