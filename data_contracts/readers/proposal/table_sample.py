"""The first rows of a table whose layout no profile describes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow.parquet
from numpy.typing import NDArray

from data_contracts.errors import RefusedError
from data_contracts.io.delimited import (
    SEPARATORS,
    iter_text_blocks,
    parse_columns,
    parse_number,
    read_leading_lines,
    split_fields,
)
from data_contracts.io.file_names import PARQUET_SUFFIXES
from data_contracts.io.input_file import InputFile, translate_format_errors
from data_contracts.io.text import normalize_column_name
from data_contracts.readers.tabular.unknown_table import check_is_not_json, check_is_table

_MAX_ROW_COUNT = 200_000
_MAX_TEXT_LENGTH = 16_000_000
_MAX_COLUMN_COUNT = 300
_MAX_HEADER_DISTANCE = 4  # Lines of units, or empty lines, may lie between the header and the data.


@dataclass(frozen=True, eq=False)
class TableSample:
    """Rows as text, with the file's column names or else `column_1`, `column_2` and so on."""

    rows: pl.DataFrame
    has_header: bool
    title: str = ""

    def parse_numbers(self, columns: Sequence[str]) -> NDArray[np.float64]:
        """Return `columns` with shape (rows, columns), and NaN where a value is not a number."""
        text = pl.col(pl.String).str.replace(",", ".", literal=True)
        return self.rows[list(columns)].select(text.cast(pl.Float64, strict=False)).to_numpy()


def read_table_sample(file: InputFile) -> TableSample:
    """Read the start of `file`. Raise `RefusedError` if it is not a table with three numeric columns."""
    if file.suffix in PARQUET_SUFFIXES:
        with translate_format_errors("Parquet"), file.open() as stream:
            batch = next(pyarrow.parquet.ParquetFile(stream).iter_batches(_MAX_ROW_COUNT), None)
            if batch is None:
                raise RefusedError("The file has a header but no samples. Export or upload it again.")
            rows = pl.DataFrame(batch).select(~pl.selectors.nested()).cast(pl.String)
        return TableSample(rows, has_header=True)
    check_is_not_json(file)
    lines = read_leading_lines(file)
    check_is_table([line.replace("\0", "") for line in lines])  # Title lines may be padded with NUL.
    separator, data_index = _find_data(lines)
    field_count = len(split_fields(lines[data_index], separator))
    header_index = _find_header_index(lines[:data_index], separator, field_count)
    names = [] if header_index is None else split_fields(lines[header_index], separator)
    columns = _complete_names([name.strip() for name in names], field_count)
    text = _read_text(file).split("\n", data_index)[-1]
    rows = parse_columns(text, columns, dict.fromkeys(columns, pl.String), separator).head(_MAX_ROW_COUNT)
    title = "\n".join(lines[: data_index if header_index is None else header_index])
    return TableSample(rows, header_index is not None, title)


def _find_data(lines: Sequence[str]) -> tuple[str, int]:
    """Return the separator that gives the most rows of numbers, and the index of the first such row."""
    best_separator = ""
    best_indices: list[int] = []
    for separator in sorted(f"{SEPARATORS} ", key=", ".find):  # A comma may also be the decimal separator.
        rows = (split_fields(line, separator)[:_MAX_COLUMN_COUNT] for line in lines)
        indices = [index for index, fields in enumerate(rows) if _count_numbers(fields) >= 3]
        if len(indices) > 1.5 * len(best_indices):
            best_separator = separator
            best_indices = indices
    if not best_indices:
        raise RefusedError("No row has three numbers, so the file has no accelerometer samples.")
    # A title line may also have three numbers, but the next line then does not.
    return best_separator, next((index for index in best_indices if index + 1 in best_indices), best_indices[0])


def _find_header_index(lines: Sequence[str], separator: str, field_count: int) -> int | None:
    for index in range(max(len(lines) - _MAX_HEADER_DISTANCE, 0), len(lines)):
        names = [name for name in split_fields(lines[index], separator) if name.strip()]
        is_distinct = len({*names}) > len(names) * 0.7  # Unlike a row of units.
        if len(names) >= max(field_count - 2, 3) and is_distinct and _count_numbers(names) < 2:
            return index
    return None


def _complete_names(names: Sequence[str], field_count: int) -> list[str]:
    """Replace each absent, empty or repeated name with one that states its position."""
    columns: dict[str, str] = {}
    for index in range(min(max(field_count, len(names)), _MAX_COLUMN_COUNT)):
        name = names[index] if index < len(names) else ""
        if normalize_column_name(name) in ("", *columns):
            name = f"column_{index + 1}"
        columns[normalize_column_name(name)] = name
    return list(columns.values())


def _count_numbers(fields: Sequence[str]) -> int:
    return sum(parse_number(field) is not None for field in fields)


def _read_text(file: InputFile) -> str:
    text = ""
    for block, _ in iter_text_blocks(file):
        text += f"{block}\n"
        if len(text) > _MAX_TEXT_LENGTH:
            break
    return text.rstrip("\n")
