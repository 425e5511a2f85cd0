"""Unpickling of published checkpoints, restricted by allow-lists so that it executes no stored code."""

import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy._core import multiarray

from hls_models.core.errors import ModelError

# numpy 1 wrote the first name, and numpy 2 writes the second.
_MULTIARRAY_MODULES = ("numpy.core.multiarray", "numpy._core.multiarray")
_ARRAY_GLOBALS = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    **{(module, "_reconstruct"): multiarray._reconstruct for module in _MULTIARRAY_MODULES},
}
_CHECKPOINT_GLOBALS: list[Any] = [
    np.dtype,
    np.dtypes.Float16DType,
    np.dtypes.Float32DType,
    np.dtypes.Float64DType,
    *((multiarray.scalar, f"{module}.scalar") for module in _MULTIARRAY_MODULES),
]


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ARRAY_GLOBALS:
            raise pickle.UnpicklingError(f"{module}.{name} is not allowed")
        return _ARRAY_GLOBALS[module, name]


def read_arrays(path: Path) -> Any:
    content = io.BytesIO(path.read_bytes())
    try:
        return _ArrayUnpickler(content).load()
    except Exception as error:  # A corrupt pickle can raise any exception type.
        raise ModelError(
            f"Rejected {path}: the file is damaged or contains objects other than arrays ({error})."
        ) from error


def read_checkpoint(path: Path) -> Any:
    content = io.BytesIO(path.read_bytes())
    try:
        with torch.serialization.safe_globals(_CHECKPOINT_GLOBALS):
            return torch.load(content, map_location="cpu", weights_only=True)
    except Exception as error:
        # Omit torch's message, which advises disabling `weights_only`.
        raise ModelError(f"Rejected {path}: the file is damaged or contains objects other than tensors.") from error
