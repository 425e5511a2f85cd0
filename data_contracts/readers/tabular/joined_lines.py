"""Repair of two rows that share a line, because the line break between them was lost."""

import numpy as np
import polars as pl

from data_contracts.readers.tabular.table_header import TableHeader


def split_joined_lines(text: str, rows: pl.DataFrame, header: TableHeader) -> str | None:
    """Return `text` with the lost line breaks restored, or None if it has none. `rows` were parsed from it.

    The last value of one row runs into the timestamp of the next, whose length and prefix are known.
    """
    if header.names[0] not in header.clock_columns or header.separator == " " or rows.is_empty():
        return None
    min_separator_count = 2 * (len(header.names) - 1)
    separator_count = np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord(header.separator))
    line_separator_count, remainder = divmod(separator_count, len(rows))
    if not remainder and line_separator_count < min_separator_count and not any(rows.null_count().row(0)):
        return None
    lines = pl.Series([text]).str.split("\n").explode()
    indices = (lines.str.count_matches(header.separator, literal=True) >= min_separator_count).arg_true()
    long_lines = lines.gather(indices).to_list()
    repaired_lines = [_split_line(line, header) for line in long_lines]
    return None if repaired_lines == long_lines else str(lines.scatter(indices, repaired_lines).str.join("\n").item())


def _split_line(line: str, header: TableHeader) -> str:
    fields = line.split(header.separator)
    timestamp_length = len(fields[0])
    prefix = fields[0][: timestamp_length // 2 + 1]
    stride = len(header.names) - 1
    for index in range(stride, len(fields) - stride, stride):
        value = fields[index][:-timestamp_length]
        timestamp = fields[index][len(value) :]
        if value and len(prefix) > 2 and timestamp.startswith(prefix):
            fields[index] = f"{value}\n{timestamp}"
    return header.separator.join(fields)
