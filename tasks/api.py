"""The public API: segment a file or arrays as the flows do, without a lake or Prefect."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from numpy.typing import ArrayLike

from data_contracts.devices.profiles import Profile, get_builtin_profiles
from data_contracts.errors import RefusedError
from data_contracts.readers.array_reader import open_array_stream
from data_contracts.readers.export_reader import ParsedRecording, find_single_export, read_export, read_stream
from data_contracts.schemas import ACTIVITY_RECORDS, RECORD_METRIC_COLUMNS
from data_contracts.timing.timezones import Zones, parse_timezone
from hls_models import Bundle, Policy, Record, Runtime
from tasks.lake.metric_thresholds import MetricThresholds
from tasks.metrics.minutes import add_derived_columns
from tasks.metrics.standalone import measure_recording
from tasks.sources.stretches import segment_recording
from tasks.storage.filesystem import parse_path

__all__ = ["Measurements", "RefusedError", "measure_file", "segment_arrays", "segment_file"]

_RECORD_COLUMNS = ("activity", "start_time", "end_time", "duration_s", "confidence", *RECORD_METRIC_COLUMNS)


@dataclass(frozen=True, eq=False)
class Measurements:
    """One recording's rows of `activity_records` and `minute_metrics`, without the columns of a lake."""

    records: pl.DataFrame
    minutes: pl.DataFrame


def segment_arrays(
    time_ms: ArrayLike, samples: ArrayLike, bundle: Bundle, policy: Policy | None = None, runtime: Runtime | None = None
) -> list[Record]:
    """Return the records of one recording at any constant rate. Raises `RefusedError` if it violates a contract.

    `time_ms` is Unix time. `samples` has a row for each time: acceleration x, y, z in m/s² with gravity, then
    angular velocity x, y, z in rad/s. The last three may be omitted unless `bundle.requires_gyroscope`.
    """
    return segment_recording(read_stream(open_array_stream(time_ms, samples)), bundle, policy, runtime)


def segment_file(
    path: str | Path,
    bundle: Bundle,
    policy: Policy | None = None,
    runtime: Runtime | None = None,
    *,
    profiles: Sequence[Profile] = (),
    timezone: str | None = None,
    start: str | None = None,
    clock_timezone: str | None = None,
) -> list[Record]:
    """Return the records of one export. Raises `RefusedError` if it cannot be read or violates a contract.

    `path` is one of its files, its directory or its zip. Timestamps without a UTC offset are in `clock_timezone`,
    or else `timezone`.
    `start`, in ISO 8601, dates elapsed time. Without any start, elapsed time counts from 0.
    """
    return segment_recording(_read_file(path, profiles, start, clock_timezone, timezone), bundle, policy, runtime)


def measure_file(
    path: str | Path,
    bundle: Bundle,
    policy: Policy | None = None,
    runtime: Runtime | None = None,
    *,
    profiles: Sequence[Profile] = (),
    timezone: str | None = None,
    start: str | None = None,
    clock_timezone: str | None = None,
    cut_points_mg: Sequence[float] = MetricThresholds.cut_points_mg,
) -> Measurements:
    """Return the records of one export with their metrics, and its minutes. The arguments are `segment_file`'s.

    `timezone` also gives `local_date`. `cut_points_mg` is the lowest ENMO of light, moderate and vigorous minutes.
    """
    thresholds = MetricThresholds(tuple(cut_points_mg))
    parsed = _read_file(path, profiles, start, clock_timezone, timezone)
    records = segment_recording(parsed, bundle, policy, runtime)
    metrics, minutes = measure_recording(parsed, records)
    rows = [
        (r.activity, 1000 * r.start_ms, 1000 * r.end_ms, r.duration_s, r.confidence, *record_metrics.to_row().values())
        for r, record_metrics in zip(records, metrics, strict=True)
    ]
    minutes = add_derived_columns(minutes, Zones(timezone and parse_timezone(timezone)), thresholds)
    return Measurements(
        pl.DataFrame(rows, {column: ACTIVITY_RECORDS.schema[column] for column in _RECORD_COLUMNS}, orient="row"),
        minutes.drop("user_id", "day_key"),
    )


def _read_file(
    path: str | Path, profiles: Sequence[Profile], start: str | None, *zone_names: str | None
) -> ParsedRecording:
    """Read with the first of `zone_names` that is given."""
    profiles = profiles or get_builtin_profiles()
    zones = [parse_timezone(name) for name in zone_names if name]
    return read_export(
        find_single_export(parse_path(path), profiles), profiles, lambda _: next(iter(zones), None), start
    )
