"""Downsampling for a page: one-second bins near record boundaries, and wider bins elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hls_models import Series
from hls_models.core.windows import Window, split_series
from tasks.timeline.intervals import Interval

_MAX_UNIFORM_BINS = 3600
_MAX_DETAIL_BINS = 32_000
_DETAIL_RADIUS_S = 30


@dataclass(frozen=True, eq=False)
class TimeBins:
    """A partition of a recording's time."""

    edges_ms: NDArray[np.int64]
    max_width_s: int

    @classmethod
    def from_interval(cls, interval: Interval, boundaries_ms: Sequence[int]) -> Self:
        """Use one-second bins around as many of `boundaries_ms` as fit, in the given order."""
        duration_s = (interval.end_ms - 1 - interval.start_ms) // 1000 + 1
        max_width_s = -(-duration_s // _MAX_UNIFORM_BINS)
        offsets_s = np.arange(-_DETAIL_RADIUS_S, _DETAIL_RADIUS_S + 1)
        boundaries_s = (np.array(boundaries_ms, np.int64) - interval.start_ms) // 1000
        detail_s = (boundaries_s[: _MAX_DETAIL_BINS // len(offsets_s), None] + offsets_s).ravel().clip(0, duration_s)
        edges_s = np.unique(np.r_[np.arange(0, duration_s, max_width_s), duration_s, detail_s])
        return cls(interval.start_ms + 1000 * edges_s, max_width_s)

    def compute_means(self, stretches: Sequence[Series]) -> NDArray[np.float64]:
        """Return an array of shape (columns, bins), with 0 for an empty bin. `stretches` may be paged."""
        counts = np.zeros(len(self.edges_ms) - 1)
        sums = np.zeros((len(counts), stretches[0].values.shape[1]))
        bounds = Window(int(self.edges_ms[0]), int(self.edges_ms[-1]))
        for part in (bounds.crop_series(part) for stretch in stretches for part in split_series(stretch)):
            bin_indices = np.searchsorted(self.edges_ms, part.time_ms, side="right") - 1
            indices, start_rows, row_counts = np.unique(bin_indices, return_index=True, return_counts=True)
            counts[indices] += row_counts
            sums[indices] += np.add.reduceat(part.values, start_rows, dtype=float)
        return sums.T / counts.clip(1)

    def compute_missing_fractions(self, sampled_intervals: Sequence[Interval]) -> NDArray[np.float64]:
        """Return the fraction of each bin that lies outside `sampled_intervals`."""
        bounds_ms = np.array(sampled_intervals)
        sampled_ms = np.repeat(np.r_[0, np.diff(bounds_ms)[:, 0].cumsum()], 2)[1:-1]
        edges_ms = np.minimum(self.edges_ms, bounds_ms[-1, 1])
        return np.asarray(1 - np.diff(np.interp(edges_ms, bounds_ms.ravel(), sampled_ms)) / np.diff(edges_ms).clip(1))
