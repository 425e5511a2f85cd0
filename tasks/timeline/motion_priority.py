"""Where a user's recordings overlap, the device that was worn owns the time, and a stationary one yields it."""

import numpy as np

from hls_models import Series
from hls_models.core.windows import split_series
from hls_models.decoding.trl import compute_intensity
from tasks.timeline.intervals import Interval, merge_intervals

_MIN_MOTION_STD = 0.1  # m/s², of the acceleration magnitude within a second.
_MIN_MOTION_MS = 5000  # A knock on the table is shorter.
_MAX_PAUSE_MS = 2000


def find_motion_intervals(magnitude: Series) -> list[Interval]:
    """Find the sustained motion in one stretch's acceleration magnitude, of shape (samples, 1)."""
    intensities = (compute_intensity(part).values[:, 0] for part in split_series(magnitude))
    is_moving = np.concatenate([intensity > _MIN_MOTION_STD for intensity in intensities])
    edges_ms = magnitude.start_ms + 1000 * np.flatnonzero(np.diff(is_moving, prepend=False, append=False))
    runs = merge_intervals((Interval(*run) for run in edges_ms.reshape(-1, 2).tolist()), _MAX_PAUSE_MS)
    return [run for run in runs if run.end_ms - run.start_ms >= _MIN_MOTION_MS]
