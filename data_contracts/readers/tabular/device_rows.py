"""Selection of one device's rows, in a table that can hold several."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import polars as pl

from data_contracts.errors import RefusedError
from data_contracts.readers.tabular.blocks import RowBlock
from data_contracts.readers.tabular.table_header import TableHeader


def select_device_rows(blocks: Iterable[RowBlock], header: TableHeader) -> Iterator[RowBlock]:
    """Yield the rows of the profile's `device_name`. If it has none, raise `RefusedError` for a second device."""
    column = header.profile.device_column
    selected_name = header.profile.device_name
    if not column or column not in header.names:
        yield from blocks
        return
    names: set[str] = set()
    for block in blocks:
        # A damaged line has a truncated name, but then lacks values too.
        names.update(block.rows.drop_nulls()[column].cast(pl.String).unique())
        if len(names) > 1 and not selected_name:
            raise RefusedError(
                f"The file has the rows of {len(names)} devices: {_list_names(names)}. Split it, or select "
                f'one in a profile with extends = "{header.profile.name}" and device_name.'
            )
        rows = block.rows.filter(pl.col(column).cast(pl.String) == selected_name) if selected_name else block.rows
        if len(rows):
            yield replace(block, rows=rows)
    if selected_name and selected_name not in names:
        raise RefusedError(f"No row has device_name={selected_name}. The file has {_list_names(names)}.")


def _list_names(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))[:600]
