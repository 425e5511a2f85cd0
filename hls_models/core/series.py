"""Values on a regular time grid: samples, features, motion and posteriors are all `Series`."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE_HZ = 100
SAMPLE_STEP_MS = 1000 // SAMPLE_RATE_HZ
CHANNEL_COUNT = 6  # Acceleration x, y, z, then angular velocity x, y, z.
ACC_CHANNEL_COUNT = 3  # A device without a gyroscope.
GRAVITY = 9.81  # m/s²


@dataclass(frozen=True, eq=False)
class Series:
    """One stretch without gaps: row `i` of `values` has the time `start_ms + i * step_ms`."""

    values: NDArray[np.float32]
    start_ms: int
    step_ms: int = SAMPLE_STEP_MS

    def __len__(self) -> int:
        return len(self.values)

    @property
    def time_ms(self) -> NDArray[np.int64]:
        return self.start_ms + self.step_ms * np.arange(len(self), dtype=np.int64)

    @property
    def last_ms(self) -> int:
        return self.start_ms + self.step_ms * (len(self) - 1)


def find_stretch_index(time_ms: int, stretches: Sequence[Series]) -> int:
    """Return the index of the last stretch that starts at or before `time_ms`, or -1 if there is none."""
    return bisect.bisect_right(stretches, time_ms, key=lambda stretch: stretch.start_ms) - 1
