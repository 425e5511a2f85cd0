"""Write rows as a terminal table, CSV, Parquet or a workbook."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import IO

import polars as pl
import pyarrow.parquet
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from data_contracts.corpus.submission_workbook import build_submission_workbook
from data_contracts.errors import OptionError
from flows.cli.console import print_to_stderr
from flows.cli.output_file import open_output_file
from flows.cli.output_protection import check_output_path
from tasks.lake.layout import Lake
from tasks.serving.csv_escaping import FORMULA_PATTERN, NUMBER_PATTERN, escape_formula
from tasks.storage.filesystem import parse_path

_MAX_TABLE_ROWS = 1000
_BATCH_ROWS = 50_000
_FORMAT_BY_SUFFIX = {".csv": "csv", ".parquet": "parquet", ".xlsx": "submission", ".txt": "table", "": "table"}


def resolve_output_format(output_format: str | None, out: str | None, *, allow_submission: bool = False) -> str:
    """Return `output_format`, or that of the suffix of `out`. Raises `OptionError` if it cannot be written."""
    suffix = parse_path(out).suffix.lower() if out else ""
    if not output_format and suffix not in _FORMAT_BY_SUFFIX:
        raise OptionError(f"There is no format for {suffix}. Name the file .csv or .parquet, or give --format.")
    output_format = output_format or _FORMAT_BY_SUFFIX[suffix]
    if output_format in ("parquet", "submission") and not out and sys.stdout.isatty():
        raise OptionError(f"The format {output_format} is binary. Give --out FILE, or pipe the output.")
    if output_format == "submission" and not allow_submission:
        raise OptionError("Only `records` can be written as a workbook. Use --format csv.")
    return output_format


def write_rows(partitions: Sequence[pl.LazyFrame], output_format: str, out: str | None, lake: Lake) -> None:
    """Write the rows of `partitions` to the file `out`, or to stdout. CSV and Parquet collect one part at a time.

    Raises `OptionError` if `out` would overwrite a file of `lake` or of its sources.
    """
    path = parse_path(out) if out else None
    if output_format == "csv":
        partitions = [partition.drop(pl.selectors.nested()) for partition in partitions]
    if path:
        check_output_path(path, lake, partitions[0].collect_schema().names())
    with open_output_file(path) if path else nullcontext(sys.stdout.buffer) as file:
        if output_format == "submission":
            file.write(build_submission_workbook(pl.concat(partitions)))
        elif output_format == "parquet":
            _write_parquet(partitions, file)
        elif output_format == "csv":
            _write_csv(partitions, file)
        else:
            rows = pl.concat(partitions).head(_MAX_TABLE_ROWS + 1).collect()
            _write_table(rows, file, is_terminal=not path and sys.stdout.isatty())


def _write_parquet(partitions: Sequence[pl.LazyFrame], file: IO[bytes]) -> None:
    schema = partitions[0].clear().collect().to_arrow().schema
    with pyarrow.parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        for partition in partitions:
            for batch in partition.collect().iter_slices(_BATCH_ROWS):
                writer.write_table(batch.to_arrow())


def _write_csv(partitions: Sequence[pl.LazyFrame], file: IO[bytes]) -> None:
    text = (pl.selectors.string(include_categorical=True) | pl.selectors.enum()).as_expr().cast(pl.String)
    is_formula = text.str.contains(FORMULA_PATTERN) & ~text.str.contains(NUMBER_PATTERN)
    escaped_text = pl.when(~is_formula).then(text).otherwise("'" + text)
    file.write(pl.DataFrame(schema=list(map(escape_formula, partitions[0].collect_schema()))).write_csv().encode())
    for partition in partitions:
        for batch in partition.collect().iter_slices(_BATCH_ROWS):
            formatted = _format_times(batch.with_columns(escaped_text), "%Y-%m-%dT%H:%M:%S%.3f")
            file.write(formatted.write_csv(include_header=False).encode())


def _format_times(rows: pl.DataFrame, pattern: str) -> pl.DataFrame:
    utc_times = pl.selectors.datetime(time_zone="*").dt.convert_time_zone("UTC")
    local_times = pl.selectors.datetime(time_zone=None)  # Only a query can return these.
    return rows.with_columns(utc_times.dt.strftime(f"{pattern}Z"), local_times.dt.strftime(pattern))


def _write_table(rows: pl.DataFrame, file: IO[bytes], *, is_terminal: bool) -> None:
    number = pl.selectors.float().as_expr()
    rounded = pl.when(number.abs() < 0.1).then(number.round_sig_figs(2)).otherwise(number.round(2))
    formatted = _format_times(rows, "%Y-%m-%d %H:%M:%S").with_columns(rounded)
    columns = (
        Column(Text(name), justify="right" if dtype.is_numeric() else "left", overflow="fold")
        for name, dtype in formatted.schema.items()
    )
    table = Table(*columns, box=None, pad_edge=False)
    for row in formatted.head(_MAX_TABLE_ROWS).iter_rows():
        # `Text`, so that a name such as "[red]" is not parsed as markup.
        table.add_row(*(Text("" if value is None else str(value)) for value in row))
    console = Console(force_terminal=is_terminal, width=None if is_terminal else 10_000)
    with console.capture() as captured:
        console.print(table)
    file.write(captured.get().encode())
    if len(rows) > _MAX_TABLE_ROWS:
        print_to_stderr(f"Only the first {_MAX_TABLE_ROWS} rows are shown. Filter them, or use --format csv.")
