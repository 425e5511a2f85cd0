"""Reading a lake of millions of simulated records: python -m benchmarks.tables"""

import argparse
import tempfile
import time
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import polars as pl
from deltalake import write_deltalake

from benchmarks.commands import get_peak_memory_gb, measure_command, run_in_new_process
from data_contracts.schemas import ACTIVITY_RECORDS, RECORDINGS, TableSchema
from data_contracts.timing.timezones import Zones
from tasks.activity.publishing.local_dates import DatingSettings
from tasks.lake.layout import Lake
from tasks.lake.metric_thresholds import MetricThresholds
from tasks.lake.saved_options import SavedOptions, write_saved_options
from tasks.lake.snapshot import LakeSnapshot
from tasks.lake.transaction import open_transaction
from tasks.serving.bi_files import refresh_bi_files

_USERS = 1000
_RECORDS_PER_RECORDING = 5
_COMMITS = 100
_ZONES = Zones("Europe/Berlin", {f"u{n}": {date.min: "America/Lima"} for n in range(0, _USERS, 3)})


def populate_lake(lake: Lake, record_count: int) -> None:
    """Each user has an hour's recording a day, at any time of day."""
    with open_transaction(lake, create=True) as transaction:
        write_saved_options(transaction, SavedOptions(zones=_ZONES))
    n = pl.col("n")
    start = pl.col("start_time")
    numbers = pl.select(n=pl.int_range(record_count // _RECORDS_PER_RECORDING))
    for part in numbers.iter_slices(len(numbers) // _COMMITS):
        recordings = part.with_columns(
            recording_id=n.hash().cast(pl.String),
            user_id=pl.format("u{}", n % _USERS),
            start_time=datetime(2023, 1, 1, tzinfo=UTC) + pl.duration(days=n // _USERS, minutes=15 * (n % 90)),
        )
        records = recordings.join(pl.select(k=pl.int_range(_RECORDS_PER_RECORDING)), how="cross").with_columns(
            record_id=pl.struct("n", "k").hash().cast(pl.String),
            activity=pl.format("class{}", (n + pl.col("k")) % 7),
            start_time=start + pl.duration(minutes=11 * pl.col("k")),
            duration_s=60.0 + n % 500,
        )
        records = records.with_columns(end_time=start + pl.duration(seconds=pl.col("duration_s").cast(int)))
        quarters = [
            pl.struct(start + timedelta(minutes=15 * k), recorded_s=900.0, motionless_s=9.0, first_s=0.0, stop_s=900.0)
            for k in range(4)
        ]
        recordings = recordings.with_columns(
            end_time=start + timedelta(hours=1), quarter_hours=pl.concat_list(quarters)
        )
        records = _ZONES.add_local_dates(records)
        recordings = recordings.with_columns(zones_id=DatingSettings(_ZONES, MetricThresholds()).compute_id())
        for table, rows in ((ACTIVITY_RECORDS, records), (RECORDINGS, recordings)):
            write_deltalake(lake.get_table_path(table), _fill_missing_columns(rows, table).to_arrow(), mode="append")


def _fill_missing_columns(rows: pl.DataFrame, table: TableSchema) -> pl.DataFrame:
    return rows.select(
        (pl.col(name) if name in rows else pl.lit(1)).cast(dtype).alias(name) for name, dtype in table.schema.items()
    )


def append_recording(lake: Lake) -> None:
    """Add a copy of one recording under a new user, as a run on one new file would."""
    for table in (ACTIVITY_RECORDS, RECORDINGS):
        rows = LakeSnapshot(lake).scan_table(table).head(1).with_columns(user_id=pl.lit("new")).collect()
        write_deltalake(lake.get_table_path(table), rows.to_arrow(), mode="append")


def write_bi_files(lake: Lake, label: str) -> None:
    started_at = time.perf_counter()
    with open_transaction(lake, create=True) as transaction:
        refresh_bi_files(transaction)
    print(f"{label:32} {time.perf_counter() - started_at:7.2f} s  {get_peak_memory_gb():.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=5_000_000)
    with tempfile.TemporaryDirectory() as directory:
        lake = Lake.from_location(Path(directory, "lake"))
        run_in_new_process(populate_lake, lake, parser.parse_args().records)
        lake_option = ["--lake", str(lake.root)]
        daily = "SELECT local_date, sum(minutes) FROM daily_activity GROUP BY 1 ORDER BY 1"
        run_in_new_process(write_bi_files, lake, "writing bi/ from nothing")
        run_in_new_process(append_recording, lake)
        measure_command("a daily total, with bi/ behind", "sql", daily, *lake_option)
        run_in_new_process(write_bi_files, lake, "writing bi/ after one new file")
        measure_command("a daily total", "sql", daily, *lake_option)
        measure_command(
            "a daily total of records",
            "sql",
            "SELECT local_date, sum(duration_s) FROM activity_records GROUP BY 1",
            *lake_option,
        )
        measure_command("records of one user", "records", "--user", "u7", "--format", "csv", *lake_option)
        measure_command("report", "report", "--out", str(Path(directory, "report.html")), *lake_option)


if __name__ == "__main__":
    main()
