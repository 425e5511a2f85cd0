"""Plain Parquet copies of the tables and views in `bi/`, for tools that cannot read Delta."""

import functools
import io
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

import polars as pl
import pyarrow as pa
import pyarrow.parquet

from data_contracts.schemas import ACTIVITY_RECORDS, DAILY_SUMMARY, RECORDINGS, TABLES, TableSchema
from data_contracts.timing.timezones import Zones
from tasks.lake.layout import Lake
from tasks.lake.saved_options import read_saved_options
from tasks.lake.snapshot import LakeSnapshot
from tasks.lake.transaction import Transaction
from tasks.serving.view_updates import list_file_bounds, update_daily_activity
from tasks.serving.views import scan_daily_activity, scan_daily_coverage
from tasks.storage.errors import is_transient
from tasks.storage.hashing import compute_content_id

_VERSION_KEY = "version"
_ZONES_KEY = "zones_id"
_FILES_KEY = "record_files"


@dataclass(frozen=True)
class Relation:
    """A table or a view in one snapshot."""

    version: str  # Changes whenever the rows may have.
    scan_rows: Callable[[], pl.LazyFrame]
    describe_inputs: Callable[[], dict[str, str]] = dict  # Metadata of its file, from which the next update starts.


def list_relations(snapshot: LakeSnapshot) -> dict[str, Relation]:
    """Return the tables and views that `bi/` holds, by name."""
    zones = read_saved_options(snapshot.lake).zones
    relations = {
        table.name: Relation(snapshot.get_version(table), functools.partial(snapshot.scan_public_columns, table))
        for table in TABLES
        if table.is_copied
    }

    def compute_version(*tables: TableSchema) -> str:
        return compute_content_id([*map(snapshot.get_version, tables)], zones.to_json())

    activity_version = compute_version(ACTIVITY_RECORDS)
    coverage_version = compute_version(DAILY_SUMMARY, RECORDINGS)
    return relations | {
        "daily_activity": Relation(
            activity_version,
            functools.partial(_scan_daily_activity, snapshot, zones, activity_version),
            functools.partial(_describe_activity_inputs, snapshot, zones),
        ),
        "daily_coverage": Relation(
            coverage_version, functools.partial(_scan_daily_coverage, snapshot, zones, coverage_version)
        ),
    }


def refresh_bi_files(transaction: Transaction) -> dict[str, Relation]:
    """Rewrite each file that is out of date. Returns the relations that the files now hold."""
    relations = list_relations(transaction.snapshot)
    for name, relation in relations.items():
        path = transaction.lake.get_bi_path(name)
        with suppress(FileNotFoundError), path.open("rb") as stored:
            if _read_metadata(stored).get(_VERSION_KEY) == relation.version:
                continue
        try:
            _write_relation(transaction, name, relation)
        except pl.exceptions.PolarsError as error:
            if name != "daily_activity" or is_transient(error):
                raise
            transaction.delete_files(path.parent, [path.name])  # Its update reads it, and it may be damaged.
            _write_relation(transaction, name, relation)
    return relations


def _write_relation(transaction: Transaction, name: str, relation: Relation) -> None:
    rows = relation.scan_rows()
    metadata = {_VERSION_KEY: relation.version} | relation.describe_inputs()
    with transaction.open_file(transaction.lake.get_bi_path(name)) as file:
        rows.sink_parquet(file, compression_level=1, metadata=metadata)


def _scan_daily_activity(snapshot: LakeSnapshot, zones: Zones, version: str) -> pl.LazyFrame:
    content, metadata = _read_stored_view(snapshot.lake, "daily_activity")
    if metadata.get(_VERSION_KEY) == version:
        return pl.scan_parquet(content)
    records = snapshot.scan_public_columns(ACTIVITY_RECORDS)
    files = list_file_bounds(snapshot)
    if files is None or metadata.get(_ZONES_KEY) != compute_content_id(zones.to_json()):
        return scan_daily_activity(records, zones)
    changed_files = set(files).symmetric_difference(map(tuple, json.loads(metadata[_FILES_KEY])))
    return update_daily_activity(pl.scan_parquet(content), changed_files, records, zones)


def _describe_activity_inputs(snapshot: LakeSnapshot, zones: Zones) -> dict[str, str]:
    files = list_file_bounds(snapshot)
    return {} if files is None else {_ZONES_KEY: compute_content_id(zones.to_json()), _FILES_KEY: json.dumps(files)}


def _scan_daily_coverage(snapshot: LakeSnapshot, zones: Zones, version: str) -> pl.LazyFrame:
    content, metadata = _read_stored_view(snapshot.lake, "daily_coverage")
    if metadata.get(_VERSION_KEY) == version:
        return pl.scan_parquet(content)
    days, recordings = map(snapshot.scan_public_columns, (DAILY_SUMMARY, RECORDINGS))
    return scan_daily_coverage(days, recordings, zones)


def _read_stored_view(lake: Lake, name: str) -> tuple[bytes, dict[str, str]]:
    """Read the content and its metadata together, because a run may replace the file."""
    try:
        content = lake.get_bi_path(name).read_bytes()
    except FileNotFoundError:
        content = b""
    return content, _read_metadata(io.BytesIO(content))


def _read_metadata(file: IO[bytes]) -> dict[str, str]:
    """Return nothing for a damaged file, so that it is written again."""
    try:
        metadata = pyarrow.parquet.read_metadata(file).metadata or {}
    except pa.ArrowInvalid:
        return {}
    return {key.decode(): value.decode(errors="replace") for key, value in metadata.items()}
