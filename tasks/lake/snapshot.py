"""Read access to the Delta tables."""

import polars as pl
from deltalake import DeltaTable

from data_contracts.schemas import TABLES, TableSchema
from tasks.lake.layout import Lake
from tasks.lake.migrations import upgrade_rows
from tasks.storage.filesystem import get_delta_options


class LakeSnapshot:
    """The tables of a lake, each fixed at the version that it had when it was first used."""

    def __init__(self, lake: Lake) -> None:
        lake.check_created()
        self.lake = lake
        self.is_modified = False  # Whether a transaction has replaced rows through it.
        self._storage_options = get_delta_options(lake.root)
        self._delta_tables: dict[str, DeltaTable] = {}

    def open_table(self, table: TableSchema) -> DeltaTable:
        """Return the table's handle. Only a transaction may write through it."""
        if table.name not in self._delta_tables:
            uri = str(self.lake.get_table_path(table))
            self._delta_tables[table.name] = DeltaTable(uri, storage_options=self._storage_options)
        return self._delta_tables[table.name]

    def close_tables(self) -> None:
        """Drop the handles, so that each table is opened at its latest version and with the current credentials."""
        self._storage_options = get_delta_options(self.lake.root)
        self._delta_tables = {}

    def scan_table(self, table: TableSchema) -> pl.LazyFrame:
        """Scan a table of any format version, with the current schema."""
        if not self._has_table(table):
            return table.schema.to_frame().lazy()
        return upgrade_rows(table, pl.scan_delta(self.open_table(table)))

    def scan_public_columns(self, table: TableSchema) -> pl.LazyFrame:
        """Scan a table without its bookkeeping columns."""
        return self.scan_table(table).drop(table.internal_columns)

    def get_version(self, table: TableSchema) -> str:
        """Return a value that changes whenever the table's rows may have."""
        if not self._has_table(table):
            return "absent"
        delta_table = self.open_table(table)
        return f"{delta_table.metadata().id}/{delta_table.version()}"

    def is_current(self) -> bool:
        """Return whether no opened table has a later version, and the credentials are still the current ones."""
        opened_tables = [table for table in TABLES if table.name in self._delta_tables]
        # `forget` deletes old log entries, so a missing successor alone proves nothing.
        return self._storage_options == get_delta_options(self.lake.root) and all(
            self._has_log_entry(table, 0) and not self._has_log_entry(table, 1) for table in opened_tables
        )

    def _has_table(self, table: TableSchema) -> bool:
        """Return False for a table that is newer than the lake's format, until a writer migrates the lake."""
        is_known = table.first_format_version == 1 or table.name in self._delta_tables
        return is_known or table.first_format_version <= self.lake.read_format_version()

    def _has_log_entry(self, table: TableSchema, version_offset: int) -> bool:
        version = self.open_table(table).version() + version_offset
        return (self.lake.get_table_path(table) / "_delta_log" / f"{version:020}.json").is_file()
