"""Limits on the rows and text bytes of one recording."""

import numpy as np
import polars as pl

from data_contracts.errors import RefusedError
from data_contracts.io.file_names import COMPRESSIONS
from data_contracts.io.input_file import InputFile
from data_contracts.quality.recording_contracts import MAX_RECORDING_DAYS
from data_contracts.readers.tabular.table_header import ROW_INDEX_COLUMN, TableHeader
from data_contracts.signals.recording import GRID_RATE_HZ
from data_contracts.timing.timestamp_parsing import parse_clock_column

MAX_TEXT_BYTES = 100_000_000_000

_MAX_ROW_COUNT = 1_100_000_000  # The maximum duration at 200 Hz.
_RATE_ESTIMATE_MARGIN = 1.05  # The contract on `recorded_hours` enforces the exact limit.
_PROBE_COUNT = 256
_PROBE_BYTES = 1 << 16


def estimate_max_row_count(first_block: pl.DataFrame, header: TableHeader) -> float:
    """Estimate the row count of a recording of the maximum duration at the sampling rate of `first_block`."""
    column = header.clock_columns[0]
    ticks = pl.Series(np.arange(len(first_block))) if column == ROW_INDEX_COLUMN else first_block[column]
    time_ms = parse_clock_column(ticks, header.get_clock_format(column), header.rate_hz)["ms"].to_numpy()
    time_ms = np.sort(time_ms[np.isfinite(time_ms) & (time_ms != 0)])
    steps_ms = np.diff(time_ms[::100]) / 100
    # A low percentile, because longer steps may include gaps.
    period_ms = np.percentile(steps_ms, 10) if len(steps_ms) else 0
    rate_hz = 1000 / period_ms * len(first_block) / len(time_ms) if period_ms > 0.01 else GRID_RATE_HZ
    # Below 10 Hz, a file is small enough to parse completely.
    return float(min(max(rate_hz, 10) * MAX_RECORDING_DAYS * 86_400 * _RATE_ESTIMATE_MARGIN, _MAX_ROW_COUNT))


def check_size_limits(row_count: float = 0, max_row_count: float = _MAX_ROW_COUNT, text_bytes: int = 0) -> None:
    """Raise `RefusedError` if `text_bytes` exceeds `MAX_TEXT_BYTES`, or `row_count` exceeds `max_row_count`."""
    if text_bytes > MAX_TEXT_BYTES:
        raise RefusedError(f"The file exceeds the limit of {MAX_TEXT_BYTES / 1e9:g} GB of text. Split it.")
    if row_count > max_row_count:
        is_duration_limit = max_row_count < _MAX_ROW_COUNT
        limit = f"{MAX_RECORDING_DAYS} days of samples" if is_duration_limit else f"{_MAX_ROW_COUNT:,} rows"
        raise RefusedError(f"The file exceeds the limit of {limit}. Split it.")


def check_line_count(file: InputFile, rows_per_line: float, max_row_count: float) -> None:
    """Check the limits without parsing `file`: from probes if it is uncompressed, or else by counting its lines."""
    is_seekable = not file.is_zip_member and file.suffix not in COMPRESSIONS
    if is_seekable and file.size_bytes > _PROBE_COUNT * _PROBE_BYTES:
        check_size_limits(_estimate_line_count(file) * rows_per_line, max_row_count)
        return
    text_bytes = 0
    line_count = 0
    for chunk, _ in file.iter_chunks():
        text_bytes += len(chunk)
        line_count += _count_lines(chunk)
        check_size_limits(line_count * rows_per_line, max_row_count, text_bytes)


def _estimate_line_count(file: InputFile) -> float:
    line_count = 0
    with file.open() as stream:
        for index in range(_PROBE_COUNT):
            stream.seek(index * file.size_bytes // _PROBE_COUNT)
            line_count += _count_lines(stream.read(_PROBE_BYTES))
    return line_count * file.size_bytes / (_PROBE_COUNT * _PROBE_BYTES)


def _count_lines(chunk: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
