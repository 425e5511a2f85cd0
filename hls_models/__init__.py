"""Segmentation of IMU arrays into activity records. Depends only on torch, numpy, scipy and safetensors.

Importing it does not import torch or `scipy.ndimage`, which take two seconds. They load when first used.
"""

from hls_models.core.bundle import Bundle, load_bundle, save_bundle
from hls_models.core.errors import ModelError
from hls_models.core.policy import PAPER_POLICY, Policy
from hls_models.core.records import Record
from hls_models.core.runtime import Runtime
from hls_models.core.series import Series
from hls_models.counting.repetitions import count_repetitions
from hls_models.counting.steps import count_steps
from hls_models.segmentation import segment

__all__ = [
    "PAPER_POLICY",
    "Bundle",
    "ModelError",
    "Policy",
    "Record",
    "Runtime",
    "Series",
    "count_repetitions",
    "count_steps",
    "load_bundle",
    "save_bundle",
    "segment",
]
