"""The baseline: an unoptimized implementation of the method.

pandas reads every column, every window is materialized, and the plain forward pass runs in float32 in
batches of 512. Filtering, LBSA and TRL use `hls_models` unchanged.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from data_contracts.devices.profiles import get_builtin_profile
from hls_models import Bundle, Record, Runtime, Series
from hls_models.decoding.lbsa import fuse_scales
from hls_models.decoding.trl import decode_records
from hls_models.inference import encode_stretches
from hls_models.networks.cnn_bilstm.inference import load_plain_network

_BATCH_SIZE = 512


def segment_baseline(export: Path, bundle: Bundle, runtime: Runtime) -> list[Record]:
    """Return the records of a Huawei export that has no gaps."""
    table = pd.read_csv(export, sep="\t")
    huawei = get_builtin_profile("huawei")
    samples = table[list(huawei.channels)].to_numpy() * huawei.to_si
    encoding = encode_stretches([Series(samples.astype(np.float32), int(table["ACC_TIME"][0]))], bundle, runtime)
    (signal,) = encoding.features
    posteriors = {}
    for scale in bundle.preprocessing.scales:
        network = load_plain_network(bundle, scale.name).to(runtime.device)
        window_samples = scale.window_samples
        starts = range(0, len(signal) - window_samples + 1, scale.hop_samples)
        windows = torch.tensor(np.stack([signal.values[start : start + window_samples] for start in starts]))
        with torch.inference_mode():
            batches = [
                network(batch.to(runtime.device)).softmax(1).cpu() for batch in torch.split(windows, _BATCH_SIZE)
            ]
        start_ms = signal.start_ms + window_samples // 2 * signal.step_ms
        posteriors[scale.name] = [Series(torch.cat(batches).numpy(), start_ms, scale.hop_samples * signal.step_ms)]
    return decode_records(fuse_scales(posteriors, bundle.policy), encoding.motion, bundle.classes, bundle.policy)
