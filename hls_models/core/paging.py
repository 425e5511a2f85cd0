"""Series that are too long for memory: they are written in blocks, and read back by row ranges."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from hls_models.core.series import Series

RowReader = Callable[[int, int], NDArray[np.float32]]  # Maps a non-empty, half-open index range to (rows, width).


class SeriesBlock(NamedTuple):
    """Consecutive rows of a stretch. Unless it starts one, it continues the previous block."""

    series: Series
    starts_stretch: bool


class SeriesGrid(NamedTuple):
    """The row times of one stretch."""

    length: int
    start_ms: int
    step_ms: int


@dataclass(frozen=True, eq=False)
class _PagedArray:
    """Supports only `len`, `shape` and row slices, so that no operation loads all rows by accident."""

    read_rows: RowReader
    shape: tuple[int, int]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: slice | tuple[slice, int | slice]) -> NDArray[np.float32]:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        if not isinstance(rows, slice) or rows.step is not None:
            raise TypeError(f"A paged series was indexed with {rows!r}; expected a slice without a step.")
        start_index, end_index, _ = rows.indices(len(self))
        if start_index >= end_index:
            return np.empty((0, self.shape[1]), np.float32)[:, columns]
        return self.read_rows(start_index, end_index)[:, columns]


def build_paged_series(read_rows: RowReader, grid: SeriesGrid, width: int) -> Series:
    """Return a series whose `values[start:end]` calls `read_rows`. Its `values` supports no other array operation."""
    values = cast(NDArray[np.float32], _PagedArray(read_rows, (grid.length, width)))
    return Series(values, grid.start_ms, grid.step_ms)


def build_paged_stretches(read_rows: RowReader, grids: Sequence[SeriesGrid], width: int) -> list[Series]:
    """Return one paged series per grid, for a store that holds their rows consecutively."""

    def read_stretch_rows(offset: int, start_index: int, end_index: int) -> NDArray[np.float32]:
        return read_rows(offset + start_index, offset + end_index)

    stretches = []
    offset = 0
    for grid in grids:
        stretches.append(build_paged_series(functools.partial(read_stretch_rows, offset), grid, width))
        offset += grid.length
    return stretches


def extend_grids(grids: list[SeriesGrid], blocks: Iterable[SeriesBlock]) -> None:
    """Add the rows of `blocks` to `grids`, which has one entry per stretch."""
    for series, starts_stretch in blocks:
        if starts_stretch:
            grids.append(SeriesGrid(0, series.start_ms, series.step_ms))
        grids[-1] = grids[-1]._replace(length=grids[-1].length + len(series))
