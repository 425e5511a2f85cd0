"""Posterior inference: `encode_stretches` computes what all scales use, and `infer_posteriors` runs one scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hls_models.core.bundle import Bundle
from hls_models.core.errors import ModelError
from hls_models.core.runtime import Runtime
from hls_models.core.series import ACC_CHANNEL_COUNT, CHANNEL_COUNT, SAMPLE_STEP_MS, Series
from hls_models.execution.chunking import evaluate_chunks
from hls_models.networks.registry import get_architecture


@dataclass(frozen=True)
class Encoding:
    """The scale-independent results for a recording. Each list has one series per stretch."""

    features: list[Series]  # The input of `infer_posteriors`: the trunk's output, or else the filtered samples.
    motion: list[Series]  # An input of TRL: the magnitude of the filtered acceleration in m/s².


def resolve_runtime(bundle: Bundle, runtime: Runtime) -> Runtime:
    """Return `runtime`, with float32 precision if the architecture of `bundle` does not use reduced precision."""
    architecture = get_architecture(bundle.architecture)
    return runtime if architecture.uses_reduced_precision else replace(runtime, precision="float32")


def encode_stretches(
    stretches: Sequence[Series], bundle: Bundle, runtime: Runtime, *, chunk_rows: int | None = None
) -> Encoding:
    """Validate and filter `stretches`, each (samples, 3 or 6) in SI units at 100 Hz, and run the trunk if any."""
    from hls_models.execution.filtering import apply_lowpass

    check_stretches(stretches, requires_gyroscope=bundle.requires_gyroscope)
    architecture = get_architecture(bundle.architecture)
    features = [replace(stretch, values=apply_lowpass(stretch.values, bundle.preprocessing)) for stretch in stretches]
    motion = [replace(filtered, values=_compute_norms(filtered.values[:, :3])) for filtered in features]
    if architecture.has_trunk:
        pending = [architecture.import_module().build_features(filtered, bundle, runtime) for filtered in features]
        features = evaluate_chunks(pending, chunk_rows or architecture.chunk_rows[runtime.device], runtime)
    return Encoding(features, motion)


def _compute_norms(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Compute row norms without the temporary copy that `numpy.linalg.norm` allocates."""
    squares: NDArray[np.float32] = np.einsum("ij,ij->i", vectors, vectors)
    return np.sqrt(squares, out=squares)[:, None]


def infer_posteriors(
    features: Sequence[Series],
    bundle: Bundle,
    scale: str,
    runtime: Runtime,
    *,
    chunk_rows: int | None = None,
    after_chunk: Callable[[], object] = lambda: None,
) -> list[Series]:
    """Compute the posterior of `scale` for each stretch of `Encoding.features`.

    `after_chunk` is called after each chunk, and may raise to cancel the remaining chunks.

    Returns:
        One series of shape (steps, classes + 1) per stretch; empty if the stretch is too short for `scale`.
    """
    architecture = get_architecture(bundle.architecture)
    geometry = bundle.preprocessing.scales[bundle.scale_names.index(scale)]
    pending = [architecture.import_module().build_posterior(stretch, bundle, geometry, runtime) for stretch in features]
    posteriors = evaluate_chunks(pending, chunk_rows or architecture.chunk_rows[runtime.device], runtime, after_chunk)
    if not all(np.isfinite(posterior.values).all() for posterior in posteriors):
        raise ModelError(f"The network of scale={scale} overflowed in {runtime.precision}. Check the sample units.")
    return posteriors


def check_stretches(stretches: Sequence[Series], *, requires_gyroscope: bool = False) -> None:
    """Raise `ModelError` unless `stretches` are finite, ordered, disjoint and of shape (samples, 3 or 6) at 100 Hz."""
    for index, stretch in enumerate(stretches):
        name = f"stretches[{index}]"
        if stretch.values.shape[1:] not in ((CHANNEL_COUNT,), (ACC_CHANNEL_COUNT,)) or not len(stretch):
            raise ModelError(f"{name} has shape={stretch.values.shape}; expected (samples, 6) or (samples, 3).")
        if requires_gyroscope and stretch.values.shape[1] == ACC_CHANNEL_COUNT:
            raise ModelError(
                f"{name} has shape={stretch.values.shape} and no gyroscope, but the model requires a gyroscope. "
                "Use a model that accepts the accelerometer alone."
            )
        if stretch.step_ms != SAMPLE_STEP_MS:
            raise ModelError(f"{name} has step_ms={stretch.step_ms}; expected {SAMPLE_STEP_MS}. Resample to 100 Hz.")
        if not np.isfinite(stretch.values).all():
            raise ModelError(f"{name} contains NaN or infinity. Interpolate the gap, or split the stretch at the gap.")
        if index and stretch.start_ms <= (last_ms := stretches[index - 1].last_ms):
            raise ModelError(f"{name} has start_ms={stretch.start_ms}; the previous stretch ends at last_ms={last_ms}.")
