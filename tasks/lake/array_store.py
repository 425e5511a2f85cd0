"""Samples, features and posteriors as immutable Parquet files with one row per time step."""

import bisect
import functools
import itertools
import json
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet
from cachetools import LRUCache
from numpy.typing import NDArray
from upath import UPath

from data_contracts.io.pipelining import iter_prefetched
from data_contracts.signals.recording import CHANNELS, PREFETCHED_BLOCK_COUNT, Recording
from hls_models.core.paging import SeriesBlock, SeriesGrid, build_paged_stretches, extend_grids
from hls_models.core.series import Series
from tasks.storage.errors import StorageError, is_transient
from tasks.storage.filesystem import open_atomic

_ENMO_COLUMN = "enmo_mg"
_FRAMES_PER_ROW_GROUP = 16
_SAMPLES_PER_ROW_GROUP = 1 << 18
_ROW_GROUP_BYTES = 5 << 20  # Of a series. It is also the size of a request to S3.
_PAGE_ROWS = 1 << 16
_CACHED_ROW_GROUP_COUNT = 6
_MAX_CACHED_SERIES_BYTES = 1 << 18

# The short series that this process wrote last. Reading their files would take longer than the next stage computes.
_written_series: LRUCache[Path, tuple[NDArray[np.float32], list[SeriesGrid]]] = LRUCache(
    32 << 20, getsizeof=lambda entry: entry[0].nbytes + 1024
)
_written_series_lock = threading.Lock()


@contextmanager
def open_recording_writer(path: Path) -> Iterator[Callable[[Recording], Recording]]:
    """Yield a function that appends a block and returns it. The columns are those of the `si` profile, and ENMO."""
    with ExitStack() as exit_stack:
        writer = None

        def append_block(block: Recording) -> Recording:
            nonlocal writer
            names = ["time_ms", *CHANNELS[: block.samples.shape[1]], _ENMO_COLUMN]
            table = _build_table([[block.time_ms, *block.samples.T, block.get_enmo_mg()]], names)
            writer = writer or exit_stack.enter_context(_open_writer(path, table.schema, is_compressed=True))
            writer.write_table(table, _SAMPLES_PER_ROW_GROUP)
            return block

        yield append_block


def iter_recording_blocks(path: Path) -> Iterator[Recording]:
    """Read all samples, one row group at a time, on another thread."""
    with _open_parquet(path) as file:
        blocks = (_read_samples(file, [index]) for index in range(file.num_row_groups))
        yield from iter_prefetched(blocks, PREFETCHED_BLOCK_COUNT)


class SampleReader:
    """Reads intervals of stored samples. It keeps the last row groups, which the next interval mostly needs too."""

    def __init__(self) -> None:
        self._cache: dict[object, Recording] = {}

    def read_interval(self, path: Path, interval_ms: tuple[int, int]) -> Recording:
        """Read the samples in the half-open `interval_ms`."""
        with _open_parquet(path) as file:
            groups = _find_row_groups(file, interval_ms)
            if (key := (path, *groups)) not in self._cache:
                self._cache = {key: _read_samples(file, groups)}
        recording = self._cache[key]
        return recording.select_rows(slice(*np.searchsorted(recording.time_ms, interval_ms)))


def write_frames(path: Path, frames: Iterable[pl.DataFrame]) -> None:
    """Write one or more consecutive `frames`, whose first column is `time_ms`, as one table."""
    with ExitStack() as exit_stack:
        writer = None
        for batch in itertools.batched(frames, _FRAMES_PER_ROW_GROUP, strict=False):
            table = pl.concat(batch).to_arrow()
            writer = writer or exit_stack.enter_context(_open_writer(path, table.schema, is_compressed=True))
            writer.write_table(table)


def read_frame(path: Path, interval_ms: tuple[int, int]) -> pl.DataFrame:
    """Read the rows of `write_frames` in the half-open `interval_ms`."""
    with _open_parquet(path) as file:
        rows = pl.DataFrame(file.read_row_groups(_find_row_groups(file, interval_ms), use_threads=False))
    return rows.filter(pl.col("time_ms").is_between(*interval_ms, closed="left"))


def _find_row_groups(file: Any, interval_ms: tuple[int, int]) -> list[int]:
    times = (file.metadata.row_group(index).column(0).statistics for index in range(file.num_row_groups))
    return [index for index, ms in enumerate(times) if ms and ms.min < interval_ms[1] and interval_ms[0] <= ms.max]


class SeriesWriter:
    """Appends stretches to one table. Each stretch's grid goes in the footer, because a stretch may have no rows."""

    def __init__(self, path: Path, exit_stack: ExitStack) -> None:
        self._path = path
        self._exit_stack = exit_stack
        self._writer: Any = None  # The first block determines the columns.
        self.grids: list[SeriesGrid] = []
        self.short_values: NDArray[np.float32] | None = None  # All rows, if they came in one small append.

    def append_blocks(self, blocks: Sequence[SeriesBlock]) -> None:
        width = blocks[0].series.values.shape[1]
        names = ["time_ms", *(f"value_{index}" for index in range(width))]
        table = _build_table([[series.time_ms, *series.values.T] for series, _ in blocks], names)
        self.short_values = None
        if not self._writer:
            if table.nbytes <= _MAX_CACHED_SERIES_BYTES:
                self.short_values = np.concatenate([series.values for series, _ in blocks], dtype=np.float32)
            self._writer = self._exit_stack.enter_context(_open_writer(self._path, table.schema, is_compressed=False))
        self._writer.write_table(table, _ROW_GROUP_BYTES // (4 * width))
        extend_grids(self.grids, blocks)

    def add_footer(self, key: str, value: object) -> None:
        """Store `value` for `read_footer`. Requires at least one appended block."""
        self._writer.add_key_value_metadata({key: json.dumps(value)})


@contextmanager
def open_series_writer(path: Path) -> Iterator[SeriesWriter]:
    """Open a writer whose file replaces `path` when the block ends without an error."""
    with ExitStack() as exit_stack:
        writer = SeriesWriter(path, exit_stack)
        yield writer
        writer.add_footer("stretches", writer.grids)
    if writer.short_values is not None:
        with _written_series_lock:
            _written_series[path] = (writer.short_values, writer.grids)


def write_series(path: Path, batches: Iterable[Sequence[SeriesBlock]]) -> None:
    """Write consecutive lists of blocks as one table."""
    with open_series_writer(path) as writer:
        for blocks in iter_prefetched(batches):
            writer.append_blocks(blocks)


class SeriesReader:
    """Opens stored series as paged series. All that it opens share one bounded cache of row groups."""

    def __init__(self) -> None:
        self._read_row_group = functools.lru_cache(_CACHED_ROW_GROUP_COUNT)(_read_series_row_group)

    def open_series(self, path: Path) -> list[Series]:
        """Return the stretches in `path`. Only the footer is read now, and no file is kept open."""
        with _written_series_lock:
            cached = _written_series.get(path)
        if cached:
            values, grids = cached
            return build_paged_stretches(lambda start, end: values[start:end].copy("F"), grids, values.shape[1])
        with _open_parquet(path) as file:
            stored = _SeriesFile(path, file.metadata)
        metadata = stored.metadata
        row_counts = (metadata.row_group(index).num_rows for index in range(metadata.num_row_groups))
        offsets = [0, *itertools.accumulate(row_counts)]

        def read_rows(start_index: int, end_index: int) -> NDArray[np.float32]:
            parts = [
                self._read_row_group(stored, index)[max(start_index - offsets[index], 0) : end_index - offsets[index]]
                for index in range(bisect.bisect(offsets, start_index) - 1, bisect.bisect_left(offsets, end_index))
            ]
            return np.concatenate(parts)  # Always a copy, because a view would keep its row group in memory.

        grids = [SeriesGrid(*grid) for grid in json.loads(metadata.metadata[b"stretches"])]
        return build_paged_stretches(read_rows, grids, metadata.num_columns - 1)


def read_footer(path: Path, key: str) -> Any:
    with _open_parquet(path) as file:
        return json.loads(file.metadata.metadata[key.encode()])


@dataclass(frozen=True, eq=False)
class _SeriesFile:
    path: Path
    metadata: Any  # The parsed footer.


def _read_series_row_group(stored: _SeriesFile, index: int) -> NDArray[np.float32]:
    with _open_parquet(stored.path, stored.metadata) as file:
        return _read_columns(file, [index], file.schema_arrow.names[1:], np.float32)


def _read_samples(file: Any, groups: Sequence[int]) -> Recording:
    time_ms = _read_columns(file, groups, ["time_ms"], np.int64)[:, 0]
    names = file.schema_arrow.names[1:]
    values = _read_columns(file, groups, names, np.float32)
    return Recording(time_ms, values[:, :-1], values[:, -1]) if _ENMO_COLUMN in names else Recording(time_ms, values)


def _build_table(parts: Sequence[Sequence[NDArray[Any]]], names: Sequence[str]) -> Any:
    """Concatenate `parts`, each with an array per name. Columns that cannot be null are faster to write."""
    columns = [pa.chunked_array(arrays) for arrays in zip(*parts, strict=True)]
    fields = [pa.field(name, column.type, nullable=False) for name, column in zip(names, columns, strict=True)]
    return pa.table(columns, schema=pa.schema(fields))


@contextmanager
def _open_writer(path: Path, schema: Any, *, is_compressed: bool) -> Iterator[Any]:
    # With each float's bytes split apart, LZ4 packs samples about as tightly as zstd, in half the time.
    encodings = dict.fromkeys(schema.names[1:], "BYTE_STREAM_SPLIT" if is_compressed else "PLAIN")
    with (
        open_atomic(path) as file,
        pyarrow.parquet.ParquetWriter(
            file,
            schema,
            compression="lz4" if is_compressed else "none",
            use_dictionary=False,
            column_encoding={"time_ms": "DELTA_BINARY_PACKED", **encodings},
            write_statistics=["time_ms"],
            write_page_checksum=True,
            write_batch_size=_PAGE_ROWS,
            max_rows_per_page=_PAGE_ROWS,
        ) as writer,
    ):
        yield writer


@contextmanager
def _open_parquet(path: Path, metadata: Any = None) -> Iterator[Any]:
    try:
        with path.open("rb", block_size=_ROW_GROUP_BYTES) if isinstance(path, UPath) else pa.OSFile(str(path)) as file:
            yield pyarrow.parquet.ParquetFile(file, metadata=metadata, page_checksum_verification=True)
    except (OSError, pa.ArrowInvalid) as error:
        if is_transient(error):
            raise
        raise StorageError(f"Cannot read {path} ({error}). If it is corrupt, delete it and run again.") from error


def _read_columns(file: Any, groups: Sequence[int], names: Sequence[str], dtype: type[Any]) -> NDArray[Any]:
    """Read one row group at a time, because Arrow does not release its peak memory."""
    count = sum(file.metadata.row_group(index).num_rows for index in groups)
    values = np.empty((count, len(names)), dtype, order="F")
    offset = 0
    for index in groups:
        group = file.read_row_group(index, names, use_threads=False)
        for target, column in zip(values.T, group.columns, strict=True):
            target[offset : offset + len(group)] = column.to_numpy()
        offset += len(group)
    return values
