"""The user ids in a lake, for comparison with the ids in options."""

from collections.abc import Iterable

import polars as pl

from data_contracts.devices.user_ids import group_similar_user_ids
from data_contracts.schemas import FILES, GESTURE_RECORDS, TableSchema
from tasks.lake.layout import Lake
from tasks.lake.saved_options import read_saved_options
from tasks.lake.snapshot import LakeSnapshot

_TABLES_WITH_ALL_USERS = (FILES, GESTURE_RECORDS)


def read_user_ids(lake: Lake, tables: Iterable[TableSchema]) -> set[str]:
    """Read the distinct user ids in `tables`. A lake that does not exist yet has none."""
    if not lake.is_created():
        return set()
    snapshot = LakeSnapshot(lake)
    scans = [snapshot.scan_table(table).select(user_id=table.user_column).drop_nulls().unique() for table in tables]
    return set(pl.concat(scans).collect().to_series())


def find_similar_user_ids(lake: Lake, user_id: str) -> list[str]:
    """Find the other ids anywhere in `lake` that probably name the same user as `user_id`."""
    saved = read_saved_options(lake)
    groups = group_similar_user_ids(
        [user_id, *read_user_ids(lake, _TABLES_WITH_ALL_USERS), *saved.zones.by_user, *saved.upside_down]
    )
    return [other_id for group in groups if user_id in group for other_id in group if other_id != user_id]
