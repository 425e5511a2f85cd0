"""Overlap-save windows: a stretch is computed in parts, each with context on both sides that is then discarded."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from hls_models.core.series import Series

WINDOW_MS = 3 * 3_600_000  # 26 MB of six-channel samples.


@dataclass(frozen=True)
class Window:
    """The half-open interval [`start_ms`, `end_ms`). It is unbounded at each end of its stretch."""

    start_ms: float = -math.inf
    end_ms: float = math.inf
    context_ms: int = 0

    @property
    def starts_stretch(self) -> bool:
        return self.start_ms == -math.inf

    def read_with_context(self, series: Series) -> Series:
        """Return, in memory, the rows of `series` within `context_ms` of the window."""
        return Window(self.start_ms - self.context_ms, self.end_ms + self.context_ms).crop_series(series)

    def crop_series(self, series: Series) -> Series:
        """Return, in memory, the rows of `series` within the window."""
        rows = self.find_rows(series)
        return Series(series.values[rows], series.start_ms + rows.start * series.step_ms, series.step_ms)

    def find_rows(self, series: Series) -> slice:
        """Return the indices of the rows of `series` within the window."""
        offsets = ((time_ms - series.start_ms) / series.step_ms for time_ms in (self.start_ms, self.end_ms))
        return slice(*(math.ceil(min(max(offset, 0), len(series))) for offset in offsets))


def iter_windows(series: Series, window_ms: int = WINDOW_MS, context_ms: int = 0) -> Iterator[Window]:
    """Partition time at multiples of `window_ms` from the start of `series`. An empty series has one window."""
    boundaries_ms = range(series.start_ms + window_ms, series.last_ms + 1, window_ms)
    for start_ms, end_ms in itertools.pairwise([-math.inf, *boundaries_ms, math.inf]):
        yield Window(start_ms, end_ms, context_ms)


def split_series(series: Series) -> Iterator[Series]:
    """Yield `series` as consecutive parts in memory, which start whole seconds apart."""
    return (window.crop_series(series) for window in iter_windows(series))
