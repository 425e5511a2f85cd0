"""Batched inference with one gesture network."""

import numpy as np
from numpy.typing import NDArray

from hls_models.core.runtime import Runtime
from hls_models.execution.thread_pool import get_thread_pool
from hls_models.gestures.batching import Indices, PackedSequences
from hls_models.gestures.networks import GestureNetwork

_BATCH_SIZE = 64


def compute_probabilities(
    network: GestureNetwork, packed: PackedSequences, indices: Indices, runtime: Runtime
) -> NDArray[np.float32]:
    """Return probabilities of shape (len(indices), classes). Batches are sorted by length to minimize padding."""

    def predict_batch(batch_indices: Indices) -> NDArray[np.float32]:
        with runtime.inference_mode():
            logits = network(*(tensor.to(runtime.device) for tensor in packed.build_batch(batch_indices)))
            return np.asarray(logits.softmax(dim=1).cpu())

    order = np.argsort(packed.lengths[indices], kind="stable")
    batches = np.split(indices[order], range(_BATCH_SIZE, len(indices), _BATCH_SIZE))
    return np.concatenate(list(get_thread_pool(runtime.device).map(predict_batch, batches)))[np.argsort(order)]
