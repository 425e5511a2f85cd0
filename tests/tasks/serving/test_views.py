from collections import Counter
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_contracts.schemas import ACTIVITY_RECORDS, DAILY_SUMMARY, RECORDINGS
from data_contracts.timing.timezones import Zones
from tasks.serving import views
from tasks.serving.views import compute_daily_activity, estimate_daily_coverage
from tests.support.exports import build_huawei_export, build_si_table, convert_to_huawei, format_tsv
from tests.support.motion import START_MS

QUARTER = timedelta(minutes=15)
# Each has a change of daylight saving that night. Santiago skips its midnight, and Havana repeats it.
CLOCK_CHANGES = [
    ("Europe/Berlin", date(2026, 3, 29), 23),
    ("Europe/Berlin", date(2026, 10, 25), 25),
    ("America/Santiago", date(2026, 9, 6), 23),
    ("America/Havana", date(2026, 11, 1), 25),
    ("Australia/Lord_Howe", date(2026, 4, 5), 24.5),
    ("Asia/Kathmandu", date(2026, 4, 5), 24),
]


def get_utc_midnight(day):
    return datetime(day.year, day.month, day.day, tzinfo=UTC)


def build_records(*intervals):
    rows = [{"user_id": "ann", "activity": "wave", "start_time": start, "end_time": end} for start, end in intervals]
    return pl.LazyFrame(rows, ACTIVITY_RECORDS.schema)


def build_recording(start, motionless_s):
    quarters = [
        {
            "start_time": start + index * QUARTER,
            "recorded_s": 900,
            "first_s": 0,
            "stop_s": 900,
            "motionless_s": float(seconds),
        }
        for index, seconds in enumerate(motionless_s)
    ]
    row = {
        "user_id": "ann",
        "start_time": start,
        "end_time": start + len(quarters) * QUARTER,
        "quarter_hours": quarters,
    }
    return pl.LazyFrame([row], RECORDINGS.schema)


@pytest.mark.parametrize(("zone", "day", "hours"), CLOCK_CHANGES)
def test_views_count_the_length_of_the_local_day(zone, day, hours):
    start = get_utc_midnight(day) - timedelta(1)
    is_on_day = pl.col("local_date") == day
    activity = compute_daily_activity(build_records((start, start + timedelta(3))), Zones(zone))
    assert activity.filter(is_on_day)["minutes"].item() == hours * 60
    assert activity["bouts"].to_list() == [1, 0, 0, 0]
    coverage = estimate_daily_coverage(build_recording(start, [0] * 288), Zones(zone))
    assert coverage.filter(is_on_day)["recorded_hours", "worn_hours"].row(0) == pytest.approx((hours, hours))


@settings(max_examples=30)
@given(
    st.sampled_from(CLOCK_CHANGES),
    st.lists(st.integers(-2000, 2000), min_size=2, max_size=8, unique=True),
    st.booleans(),
)
def test_daily_activity_matches_minute_by_minute_dating(clock_change, edges, travels):
    zone, day, _ = clock_change
    times = [get_utc_midnight(day) + timedelta(minutes=edge) for edge in sorted(edges)]
    intervals = list(zip(times[::2], times[1::2], strict=False))

    def get_local_date(time):
        zone_date = time.astimezone(ZoneInfo(zone)).date()
        return time.astimezone(ZoneInfo("Asia/Tokyo")).date() if travels and zone_date < day else zone_date

    minutes = Counter(
        get_local_date(start + timedelta(minutes=n))
        for start, end in intervals
        for n in range((end - start) // timedelta(minutes=1))
    )
    activity = compute_daily_activity(
        build_records(*intervals), Zones("Asia/Tokyo", {"ann": {day if travels else date.min: zone}})
    )
    assert dict(activity["local_date", "minutes"].rows()) == minutes
    assert Counter(dict(activity["local_date", "bouts"].rows())) == Counter(
        get_local_date(start) for start, _ in intervals
    )


def test_compute_rows_is_independent_of_partition_size():
    starts = [get_utc_midnight(date(2026, 3, 2)) + timedelta(hours=11.9 * n) for n in range(40)]
    users = pl.format("u{}", pl.int_range(pl.len()) % 13)
    records = build_records(*((start, start + QUARTER) for start in starts))
    recordings = pl.concat(build_recording(start.replace(minute=0), [0, 900]) for start in starts)
    records, recordings = (rows.with_columns(user_id=users).collect().lazy() for rows in (records, recordings))
    activity = views.scan_daily_activity(records, Zones(), max_intervals=5).collect()
    coverage = views.scan_daily_coverage(DAILY_SUMMARY.schema.to_frame().lazy(), recordings, Zones(), 5).collect()
    assert min(len(activity), len(coverage)) >= 40
    assert activity.equals(compute_daily_activity(records, Zones()))
    assert coverage.equals(estimate_daily_coverage(recordings, Zones()))


def test_daily_coverage_counts_sitting_but_not_charging_as_worn():
    start = get_utc_midnight(date(2026, 3, 2))
    sitting = build_recording(start, [850] * 4)
    charging = build_recording(start + timedelta(1), [0, 300, 900, 899, 600, 0])
    coverage = estimate_daily_coverage(pl.concat([sitting, charging]), Zones())
    assert coverage["recorded_hours"].to_list() == pytest.approx([1, 1.5])
    assert coverage["worn_hours"].to_list() == pytest.approx([1, 0.75], abs=0.001)


def test_daily_coverage_counts_overlapping_time_once(pipeline, cli):
    table = build_si_table([("rest", 200)], START_MS - 100_000)
    for index, (start_s, end_s) in enumerate([(0, 120), (60, 160), (70, 90), (160, 200)]):
        pipeline.write_source_file(
            f"ann ({index + 1}).txt", format_tsv(convert_to_huawei(table[start_s * 100 : end_s * 100])).encode()
        )
    pipeline.write_source_file("bob.txt", build_huawei_export(start_ms=START_MS + 16 * 3_600_000 - 20_000, seed=1))
    pipeline.run_nightly()
    coverage = pl.read_csv(cli("sql", "FROM daily_coverage", "--format", "csv").data)
    assert coverage["user_id", "local_date"].rows() == [
        ("ann", "2026-03-02"),
        ("bob", "2026-03-02"),
        ("bob", "2026-03-03"),
    ]
    assert (coverage["recorded_hours"] * 3600).to_list() == pytest.approx([200, 20, 60], abs=1)
    assert pl.read_parquet(pipeline.lake / "bi/daily_activity.parquet")["activity", "bouts"].rows() == [
        ("wave", 1),
        ("twist", 1),
        ("wave", 0),
    ]


@pytest.mark.parametrize(
    ("first", "second", "expected_s"),
    [([(0, 100)], [(10, 100), (180, 200)], 120), ([(0, 100), (180, 200)], [(110, 170)], 180)],
)
def test_daily_coverage_is_the_union_when_gaps_differ(pipeline, first, second, expected_s):
    samples = build_si_table([("rest", 200)])
    for index, intervals in enumerate((first, second)):
        table = pl.concat(samples[start * 100 : stop * 100] for start, stop in intervals)
        pipeline.write_source_file(f"ann ({index + 1}).txt", format_tsv(convert_to_huawei(table)).encode())
    pipeline.run_nightly()
    hours = pl.read_parquet(pipeline.lake / "bi/daily_coverage.parquet")["recorded_hours"].item()
    assert hours * 3600 == pytest.approx(expected_s, abs=1)
