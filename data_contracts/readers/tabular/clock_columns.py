"""Conversion of a table's clock columns to milliseconds."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_contracts.errors import RefusedError
from data_contracts.readers.tabular.blocks import RowBlock
from data_contracts.readers.tabular.table_header import ROW_INDEX_COLUMN, TableHeader
from data_contracts.readers.tabular.unknown_table import PROFILE_ADVICE
from data_contracts.timing.counter_wrap import CounterUnwrapper
from data_contracts.timing.timestamp_parsing import (
    TimezoneLookup,
    describe_clock_format,
    get_ticks_per_second,
    parse_clock_column,
)
from data_contracts.timing.wall_clock import ClockBlock, WallClockConverter, convert_at_fixed_offset


def convert_clock_columns(
    blocks: Iterable[RowBlock], header: TableHeader, get_timezone: TimezoneLookup
) -> Iterable[RowBlock]:
    """Replace each clock column with Unix or elapsed milliseconds, which are NaN where unparsable."""
    for column in header.clock_columns:
        blocks = _convert_column(blocks, header, column, get_timezone)
    return blocks


def _convert_column(
    blocks: Iterable[RowBlock], header: TableHeader, column: str, get_timezone: TimezoneLookup
) -> Iterator[RowBlock]:
    clock_blocks = _parse_column(blocks, header, column)
    clock_format = header.get_clock_format(column)
    header.title.check_date_order(header.get_first_value(column))
    results: Iterable[tuple[RowBlock, NDArray[np.float64]]]
    if clock_format.startswith(("elapsed", "counter")):
        tick_ms = None if clock_format == "elapsed_hms" else 1000 / get_ticks_per_second(clock_format, header.rate_hz)
        unwrapper = CounterUnwrapper(tick_ms)
        results = ((item.rows, unwrapper.unwrap(item.time_ms)) for item in clock_blocks)
    elif header.profile.fixed_offset_clock or header.title.utc_offset_ms is not None:
        results = convert_at_fixed_offset(clock_blocks, header.title.utc_offset_ms, get_timezone)
    else:
        results = WallClockConverter[RowBlock](get_timezone).convert_blocks(clock_blocks)
    for block, time_ms in results:
        yield replace(block, rows=pl.DataFrame({**block.rows.to_dict(), column: time_ms}))


def _parse_column(blocks: Iterable[RowBlock], header: TableHeader, column: str) -> Iterator[ClockBlock[RowBlock]]:
    row_count = 0
    example_time = header.get_first_value(column)
    has_time = column != header.clock_columns[0]  # The gyroscope's own clock may be unset.
    for block in blocks:
        if column == ROW_INDEX_COLUMN:
            ticks = pl.Series(np.arange(row_count, row_count + len(block.rows), dtype=np.float64))
        else:
            ticks = block.rows[column]
        row_count += len(ticks)
        clock = parse_clock_column(ticks, header.get_clock_format(column), header.rate_hz)
        time_ms = clock["ms"].to_numpy()
        has_time = has_time or not np.isnan(time_ms).all()
        example_time = example_time or str(ticks[0] or "")
        yield ClockBlock(block, time_ms, clock["is_local"].to_numpy())
    if row_count and not has_time:
        raise _build_clock_error(header, example_time)


def _build_clock_error(header: TableHeader, example: str) -> RefusedError:
    column = header.clock_columns[0]
    formats = header.profile.clock_formats
    if not example:
        rate_cause = "" if header.rate_hz else ", and no sampling rate is stated"
        return RefusedError(f"Clock: column {column} is empty{rate_cause}. {PROFILE_ADVICE}")
    if example.isdigit() and (alternatives := [name for name in formats if formats[name] != formats[column]]):
        return RefusedError(
            f"Clock: column {column} is numeric. Rename it to {alternatives[0]} if it is {formats[alternatives[0]]}. "
            f"{PROFILE_ADVICE}"
        )
    return RefusedError(
        f"Clock: no timestamp in column {column} ({example[:100]!r}) can be parsed. "
        f"Write it as {describe_clock_format(header.get_clock_format(column))}. {PROFILE_ADVICE}"
    )
