"""Encode, infer and LBSA for a recording of any length, one window at a time.

Windows are counted from the start of their stretch, so the size of the input blocks never changes a result. Each
function yields lists of blocks, for the caller to append to a store.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from hls_models import inference
from hls_models.core.bundle import Bundle
from hls_models.core.paging import SeriesBlock
from hls_models.core.policy import Policy
from hls_models.core.runtime import Runtime
from hls_models.core.series import SAMPLE_STEP_MS, Series
from hls_models.core.windows import WINDOW_MS, Window, iter_windows
from hls_models.decoding.lbsa import fuse_scales

_FILTER_CONTEXT_MS = 10_000  # The low-pass filter's transient decays below float32 resolution within this time.


def encode_blocks(
    samples: Iterable[SeriesBlock], bundle: Bundle, runtime: Runtime, window_ms: int = WINDOW_MS
) -> Iterator[tuple[list[SeriesBlock], list[SeriesBlock]]]:
    """Apply `encode_stretches` to consecutive blocks of `samples`, and yield its features and its motion."""
    window_ms, context_ms = _align_to_hops(bundle, window_ms, bundle.receptive_field_ms + _FILTER_CONTEXT_MS)
    for windows, inputs in _batch_windows(_iter_sample_windows(samples, window_ms, context_ms), window_ms):
        encoding = inference.encode_stretches(inputs, bundle, runtime)
        yield _crop_outputs(windows, encoding.features), _crop_outputs(windows, encoding.motion)


def infer_blocks(
    features: Sequence[Series],
    bundle: Bundle,
    scale: str,
    runtime: Runtime,
    window_ms: int = WINDOW_MS,
    after_chunk: Callable[[], object] = lambda: None,
) -> Iterator[list[SeriesBlock]]:
    """Apply `infer_posteriors` to `features`, which may be paged."""
    window_ms, context_ms = _align_to_hops(bundle, window_ms, bundle.receptive_field_ms)
    windowed = (
        (window, window.read_with_context(stretch))
        for stretch in features
        for window in iter_windows(stretch, window_ms, context_ms)
    )
    for windows, inputs in _batch_windows(windowed, window_ms):
        posteriors = inference.infer_posteriors(inputs, bundle, scale, runtime, after_chunk=after_chunk)
        yield _crop_outputs(windows, posteriors)


def fuse_blocks(
    posteriors: Mapping[str, Sequence[Series]], bundle: Bundle, policy: Policy, window_ms: int = WINDOW_MS
) -> Iterator[list[SeriesBlock]]:
    """Apply `fuse_scales` to `posteriors`, which may be paged."""

    def iter_fused_windows() -> Iterator[tuple[Window, Series]]:
        for stretch in zip(*posteriors.values(), strict=True):
            mask_ms = (policy.change_radius_steps + policy.mask_mean_steps) * max(scale.step_ms for scale in stretch)
            # A longer scale ends earlier, and must have a row in the last window too.
            for window in iter_windows(stretch[0], window_ms, mask_ms + bundle.receptive_field_ms):
                inputs = {name: [window.read_with_context(s)] for name, s in zip(posteriors, stretch, strict=True)}
                yield window, fuse_scales(inputs, policy)[0]

    return itertools.starmap(_crop_outputs, _batch_windows(iter_fused_windows(), window_ms))


def _align_to_hops(bundle: Bundle, *durations_ms: int) -> list[int]:
    """Round up to multiples of one second and of each hop, so that all windows of a stretch have one output grid."""
    unit_ms = math.lcm(1000, *(scale.hop_samples * SAMPLE_STEP_MS for scale in bundle.preprocessing.scales))
    return [math.ceil(duration_ms / unit_ms) * unit_ms for duration_ms in durations_ms]


def _iter_sample_windows(
    blocks: Iterable[SeriesBlock], window_ms: int, context_ms: int
) -> Iterator[tuple[Window, Series]]:
    """Yield each window of each stretch, and its samples with context. Reads `blocks` once."""
    buffered: list[Series] = []
    window = Window()
    for block, starts_stretch in blocks:
        if starts_stretch:
            if buffered:
                yield replace(window, end_ms=math.inf), _concatenate_series(buffered)
            buffered = []
            window = Window(-math.inf, block.start_ms + window_ms, context_ms)
        buffered.append(block)
        while block.last_ms >= window.end_ms + context_ms:
            yield window, _concatenate_series([window.read_with_context(part) for part in buffered])
            window = Window(window.end_ms, window.end_ms + window_ms, context_ms)
            unread = Window(window.start_ms - context_ms)
            buffered = [unread.crop_series(part) for part in buffered if part.last_ms >= unread.start_ms]
    if buffered:
        yield replace(window, end_ms=math.inf), _concatenate_series(buffered)


def _concatenate_series(parts: Sequence[Series]) -> Series:
    return replace(parts[0], values=np.concatenate([part.values for part in parts])) if parts[1:] else parts[0]


def _batch_windows(
    windowed: Iterable[tuple[Window, Series]], window_ms: int
) -> Iterator[tuple[list[Window], list[Series]]]:
    """Group short stretches, so that they are computed in parallel. A batch has at most one window per stretch."""
    windows: list[Window] = []
    inputs: list[Series] = []
    duration_ms = 0
    for window, series in windowed:
        windows.append(window)
        inputs.append(series)
        duration_ms += len(series) * series.step_ms
        if duration_ms >= window_ms or window.end_ms < math.inf:
            yield windows, inputs
            windows = []
            inputs = []
            duration_ms = 0
    if windows:
        yield windows, inputs


def _crop_outputs(windows: Sequence[Window], outputs: Sequence[Series]) -> list[SeriesBlock]:
    pairs = zip(windows, outputs, strict=True)
    return [SeriesBlock(window.crop_series(output), window.starts_stretch) for window, output in pairs]
