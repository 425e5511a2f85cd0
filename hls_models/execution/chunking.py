"""Chunked evaluation of long stretches, which bounds memory use and distributes the work across cores."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hls_models.core.runtime import Runtime
from hls_models.core.series import Series
from hls_models.execution.thread_pool import get_thread_pool

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class LazySeries:
    """A series whose rows are computed on demand."""

    compute_rows: Callable[[int, int], "Tensor"]  # Maps a half-open index range to (rows, width).
    length: int
    width: int
    start_ms: int
    step_ms: int


def evaluate_chunks(
    pending: Sequence[LazySeries], chunk_rows: int, runtime: Runtime, after_chunk: Callable[[], object] = lambda: None
) -> list[Series]:
    """Compute each series in chunks of `chunk_rows` rows, and call `after_chunk` after each chunk.

    Chunk boundaries are relative to the start of a series, so a result is independent of the other series.
    If the GPU runs out of memory, the number of rows per call is halved.
    """
    from torch import OutOfMemoryError

    max_row_count = chunk_rows

    def compute_chunk(series: LazySeries, start_index: int) -> NDArray[np.float32]:
        nonlocal max_row_count
        end_index = min(start_index + chunk_rows, series.length)
        blocks = []
        while start_index < end_index:
            row_count = min(max_row_count, end_index - start_index)
            try:
                with runtime.inference_mode():
                    blocks.append(series.compute_rows(start_index, start_index + row_count).cpu().numpy())
                start_index += row_count
            except OutOfMemoryError:
                if row_count == 1:
                    raise
                max_row_count = row_count // 2
        return np.concatenate(blocks) if blocks[1:] else blocks[0]

    pool = get_thread_pool(runtime.device)
    futures_by_series = [
        [pool.submit(compute_chunk, series, start_index) for start_index in range(0, series.length, chunk_rows)]
        for series in pending
    ]
    try:
        for future in itertools.chain(*futures_by_series):
            future.result()
            after_chunk()
    finally:
        for future in itertools.chain(*futures_by_series):
            future.cancel()
    results = []
    for series, futures in zip(pending, futures_by_series, strict=True):
        values = np.concatenate([np.empty((0, series.width), np.float32), *(future.result() for future in futures)])
        results.append(Series(values, series.start_ms, series.step_ms))
    return results
