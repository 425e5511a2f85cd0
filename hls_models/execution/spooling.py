"""A temporary store for the intermediate series of one recording."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import numpy as np
from numpy.typing import NDArray

from hls_models.core.paging import SeriesBlock, SeriesGrid, build_paged_stretches, extend_grids
from hls_models.core.series import Series

_MAX_IN_MEMORY_BYTES = 16 << 20
_FLOAT32_BYTES = 4


class SeriesSpool:
    """Stretches of one width, as consecutive float32 rows in `file`. It is not thread-safe."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._grids: list[SeriesGrid] = []
        self._width = 0

    def append_blocks(self, blocks: Sequence[SeriesBlock]) -> None:
        self._file.seek(0, os.SEEK_END)
        for series, _ in blocks:
            self._width = series.values.shape[1]
            self._file.write(np.ascontiguousarray(series.values, np.float32).ravel().data)
        extend_grids(self._grids, blocks)

    def get_stretches(self) -> list[Series]:
        """Return one paged series per stretch. They are readable until the spool is closed."""
        return build_paged_stretches(self._read_rows, self._grids, self._width)

    def _read_rows(self, start_index: int, end_index: int) -> NDArray[np.float32]:
        row_bytes = self._width * _FLOAT32_BYTES
        self._file.seek(start_index * row_bytes)
        content = self._file.read((end_index - start_index) * row_bytes)
        return np.frombuffer(content, np.float32).reshape(end_index - start_index, self._width)


@contextmanager
def open_spool() -> Iterator[SeriesSpool]:
    """Open a spool that is in memory while it is small, and then in an anonymous temporary file."""
    with tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES) as file:
        yield SeriesSpool(file)
