"""The two daily views. Midnight falls on a UTC quarter-hour in every zone, so time is dated by quarters."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial

import polars as pl

from data_contracts.timing.timezones import Zones
from tasks.lake.queries import partition_rows

DAILY_ACTIVITY_KEYS = ("user_id", "local_date", "activity")  # Also the order of its rows.

_QUARTER = "15m"
_MAX_INTERVALS = 1_000_000
# A wrist moves for a few seconds in most quarter-hours, even in sleep. A watch on its charger does not.
_MIN_STATIONARY_FRACTION = 0.995
_MIN_STATIONARY_S = 120


def scan_daily_activity(records: pl.LazyFrame, zones: Zones, max_intervals: int = _MAX_INTERVALS) -> pl.LazyFrame:
    """Apply `compute_daily_activity` in bounded memory."""
    return _aggregate_by_user(partial(compute_daily_activity, zones=zones), records, pl.len(), max_intervals)


def scan_daily_coverage(
    days: pl.LazyFrame, recordings: pl.LazyFrame, zones: Zones, max_intervals: int = _MAX_INTERVALS
) -> pl.LazyFrame:
    """Select the hours in `daily_summary`. For days that were never measured, estimate them from quarter-hours."""
    keys = ["user_id", "local_date"]
    measured = days.select(*keys, "recorded_hours", "worn_hours").drop_nulls()
    unmeasured = recordings.filter(pl.col("metrics_version").fill_null(0) == 0)
    quarter_count = pl.col("quarter_hours").list.len().sum()
    estimated = _aggregate_by_user(
        partial(estimate_daily_coverage, zones=zones), unmeasured, quarter_count, max_intervals
    )
    # A day beside a measured recording may be measured only in part.
    rows = pl.concat([measured, estimated]).sort("recorded_hours", descending=True, maintain_order=True)
    return rows.unique(keys, keep="first").sort(keys)


def _aggregate_by_user(
    aggregate_rows: Callable[[pl.LazyFrame], pl.DataFrame], rows: pl.LazyFrame, size: pl.Expr, max_size: int
) -> pl.LazyFrame:
    """Aggregate one group of users at a time, so that memory does not grow with the lake."""
    empty = aggregate_rows(rows.clear())
    partitions = partition_rows(rows, "user_id", size, max_size)
    results = (pl.defer(partial(aggregate_rows, partition), schema=empty.schema) for partition in partitions)
    return pl.concat([empty.lazy(), *results], parallel=False)


def compute_daily_activity(records: pl.LazyFrame, zones: Zones) -> pl.DataFrame:
    """Split each record's minutes by local date. It counts as a bout only on the date of its start."""
    start = pl.col("start_time")
    end = pl.col("end_time")
    intervals = records.select("user_id", "activity", start, end, last=end - timedelta(microseconds=1)).collect()
    # Codes in alphabetical order, which group and sort several times as fast as text.
    intervals = intervals.cast({name: pl.Enum(intervals[name].unique().sort()) for name in ("user_id", "activity")})
    dated = zones.add_local_dates(
        zones.add_local_dates(intervals, "last").rename({"local_date": "last_date"}).drop("timezone")
    )
    is_split = pl.col("local_date") != pl.col("last_date")
    quarter_starts = pl.datetime_ranges(start.dt.truncate(_QUARTER), end, _QUARTER, closed="left")
    quarters = (
        dated.filter(is_split)
        .select("user_id", "activity", start, end, quarter=quarter_starts)
        .explode("quarter")
        .with_columns(
            start_time=pl.max_horizontal(start, "quarter"),
            end_time=pl.min_horizontal(end, pl.col("quarter").dt.offset_by(_QUARTER)),
            is_first=pl.col("quarter") <= start,
        )
    )
    keys = DAILY_ACTIVITY_KEYS
    unsplit = dated.filter(~is_split).with_columns(is_first=True)
    parts = pl.concat(
        rows.select(*keys, "is_first", time=end - start) for rows in (unsplit, zones.add_local_dates(quarters))
    )
    totals = parts.group_by(keys).agg(bouts=pl.col("is_first").sum().cast(pl.Int64), minutes=pl.col("time").sum())
    totals = totals.with_columns(pl.col("minutes").dt.total_milliseconds() / 60_000).sort(keys)
    return totals.cast({"user_id": pl.String, "activity": pl.String})


def estimate_daily_coverage(recordings: pl.LazyFrame, zones: Zones) -> pl.DataFrame:
    """Sum the recorded and the worn hours by user and local date."""
    quarters = _add_worn_seconds(_merge_quarter_hours(recordings)).collect()
    # Whole milliseconds, so that a total does not depend on the order of its terms.
    hours = (pl.col("recorded_s", "worn_s") * 1000).round().sum() / 3_600_000
    totals = zones.add_local_dates(quarters, "quarter").group_by("user_id", "local_date").agg(hours)
    return totals.rename({"recorded_s": "recorded_hours", "worn_s": "worn_hours"}).sort("user_id", "local_date")


def _merge_quarter_hours(recordings: pl.LazyFrame) -> pl.LazyFrame:
    """Return one row per user and quarter-hour. Time in which recordings overlap counts once."""
    keys = ["user_id", "quarter"]
    start = pl.col("first_s")
    end = pl.col("stop_s")
    recorded = pl.col("recorded_s")
    parts = recordings.select("user_id", "quarter_hours").explode("quarter_hours").unnest("quarter_hours")
    parts = parts.rename({"start_time": "quarter"}).filter(recorded > 0).sort(start, recorded, descending=[False, True])
    new_fraction = (end - pl.max_horizontal(start, end.cum_max().shift().over(keys))).clip(0) / (end - start)
    return (
        parts.with_columns(new_s=recorded * new_fraction)
        .group_by(keys)
        .agg(
            recorded_s=pl.max_horizontal(pl.col("new_s").sum(), recorded.max()).clip(upper_bound=900),
            motionless_fraction=pl.col("motionless_s").sum() / recorded.sum(),
        )
    )


def _add_worn_seconds(quarters: pl.LazyFrame) -> pl.LazyFrame:
    """A stationary period starts and ends in the adjacent quarter-hours, whose motionless time is not worn either."""
    recorded = pl.col("recorded_s")
    motionless = pl.col("motionless_fraction")
    stationary = quarters.filter(motionless >= _MIN_STATIONARY_FRACTION, recorded >= _MIN_STATIONARY_S)
    offsets = (f"-{_QUARTER}", "0m", _QUARTER)
    shifted = (stationary.select("user_id", pl.col("quarter").dt.offset_by(offset)) for offset in offsets)
    adjacent = pl.concat(shifted).unique().with_columns(is_adjacent=True)
    marked = quarters.join(adjacent, on=["user_id", "quarter"], how="left")
    return marked.with_columns(worn_s=pl.when("is_adjacent").then(recorded * (1 - motionless)).otherwise(recorded))
