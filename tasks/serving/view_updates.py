"""Update `daily_activity` for only the dates of the data files that `activity_records` has gained or lost."""

from collections.abc import Collection
from typing import Any

import polars as pl

from data_contracts.schemas import ACTIVITY_RECORDS
from data_contracts.timing.timezones import Zones
from data_contracts.timing.unix_time import DAY_MS, from_unix_ms
from tasks.lake.snapshot import LakeSnapshot
from tasks.serving.views import DAILY_ACTIVITY_KEYS, scan_daily_activity
from tasks.timeline.intervals import Interval, get_bounding_interval, merge_intervals

type FileBounds = tuple[Any, ...]  # An immutable file's name, and its first start and last end in Unix ms.

_MAX_INTERVAL_COUNT = 50  # Each is a term of a filter.


def list_file_bounds(snapshot: LakeSnapshot) -> list[FileBounds] | None:
    """List the data files of `activity_records`. Returns None if the log lacks the statistics of one."""
    files = pl.DataFrame(snapshot.open_table(ACTIVITY_RECORDS).get_add_actions(flatten=True))
    if not {"min.start_time", "max.end_time"} <= set(files.columns):
        return None
    bounds = files.select("path", pl.col("min.start_time", "max.end_time").dt.epoch("ms"))
    return None if any(bounds.null_count().row(0)) else bounds.rows()


def update_daily_activity(
    stored: pl.LazyFrame, changed_files: Collection[FileBounds], records: pl.LazyFrame, zones: Zones
) -> pl.LazyFrame:
    """Compute the local dates that `changed_files` can affect, and take the others from `stored`."""
    # A local date is at most one day from the UTC date.
    intervals = merge_intervals(Interval(*bounds_ms).pad_by(DAY_MS) for _, *bounds_ms in changed_files)
    if len(intervals) > _MAX_INTERVAL_COUNT:
        intervals = [get_bounding_interval(intervals)]
    is_affected = pl.lit(False)
    is_input = pl.lit(False)
    for interval in intervals:
        first_date, last_date = (from_unix_ms(time_ms).date() for time_ms in interval)
        is_affected |= pl.col("local_date").is_between(first_date, last_date)
        start_time, end_time = map(from_unix_ms, interval.pad_by(2 * DAY_MS))
        is_input |= (pl.col("end_time") >= start_time) & (pl.col("start_time") <= end_time)
    updated = scan_daily_activity(records.filter(is_input), zones).filter(is_affected)
    return stored.filter(~is_affected).merge_sorted(updated, DAILY_ACTIVITY_KEYS)
