"""Step counts from wrist acceleration."""

import numpy as np
import scipy
from numpy.typing import NDArray

from hls_models.core.series import Series
from hls_models.counting.spectra import FRAME_MS, FRAME_S, compute_features, extract_windows, flag_moving_frames
from hls_models.execution.thread_pool import get_thread_pool
from hls_models.inference import check_stretches

_BLOCK_FRAMES = 1800  # Bounds the temporary arrays.
# A second counts in part between these probabilities of gait, so that a rounding error cannot flip it.
_GAIT_PROBABILITY_RAMP = (0.4, 0.6)


def count_steps(series: Series) -> int:
    """Return the number of steps in `series`: (samples, 3 or 6) in SI units at 100 Hz, without gaps.

    Raises:
        ModelError: If `series` has another shape or rate, or a value that is not finite.
    """
    return round(float(count_steps_per_second(series).values.sum(dtype=np.float64)))


def count_steps_per_second(series: Series) -> Series:
    """Return the fractional steps in each clock second that `series` touches, as one column.

    A row depends only on the clock and on the samples within 20 s of it.

    Raises:
        ModelError: As `count_steps` does.
    """
    check_stretches([series], requires_gyroscope=False)
    frames = range(series.start_ms // FRAME_MS, series.last_ms // FRAME_MS + 1)
    blocks = (frames[index : index + _BLOCK_FRAMES] for index in range(0, len(frames), _BLOCK_FRAMES))
    # The pool's threads each limit torch to one core.
    cadence_hz = np.concatenate(
        [*get_thread_pool("cpu").map(lambda block: _estimate_cadence_hz(series, block), blocks)]
    )
    edges_ms = 1000 * np.arange(series.start_ms // 1000, series.last_ms // 1000 + 2)
    recorded_s = np.diff(edges_ms.clip(series.start_ms, series.last_ms + series.step_ms)) / 1000
    steps = cadence_hz[series.start_ms // 1000 % FRAME_S :][: len(recorded_s)] * recorded_s
    return Series(steps.astype(np.float32)[:, None], int(edges_ms[0]), step_ms=1000)


def _estimate_cadence_hz(series: Series, frames: range) -> NDArray[np.float32]:
    """Return the cadence in each second of `frames`, which is 0 without gait."""
    from hls_models.counting.step_network import CONTEXT_FRAMES, infer_gait

    windows = extract_windows(series, frames.start - CONTEXT_FRAMES, len(frames) + 2 * CONTEXT_FRAMES)
    is_moving = flag_moving_frames(windows)
    cadence_hz = np.zeros((len(is_moving), FRAME_S), dtype=np.float32)
    is_counted = np.pad(is_moving[CONTEXT_FRAMES:-CONTEXT_FRAMES], CONTEXT_FRAMES)
    if is_counted.any():
        # The network skips the frames that are outside the receptive field of every counted frame.
        indices = np.flatnonzero(scipy.ndimage.maximum_filter1d(is_counted, 2 * CONTEXT_FRAMES + 1))
        probabilities, frame_cadence_hz = infer_gait(compute_features(windows, is_moving)[indices])
        weights = np.interp(probabilities, _GAIT_PROBABILITY_RAMP, (0, 1))
        cadence_hz[indices[CONTEXT_FRAMES:-CONTEXT_FRAMES]] = weights * frame_cadence_hz[:, None]
        cadence_hz[~is_counted] = 0
    return cadence_hz[CONTEXT_FRAMES:-CONTEXT_FRAMES].ravel()
