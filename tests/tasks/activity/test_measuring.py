import shutil
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from data_contracts.errors import OptionError
from hls_models import load_bundle
from hls_models.simulation import simulate_motion
from tasks.admin.erasure import erase_user
from tasks.api import measure_file
from tasks.lake.layout import Lake, compute_user_tag
from tests.support.exports import build_samples_table
from tests.support.motion import DAY_MS

METRIC_TABLES = ("minute_metrics", "daily_summary", "weekly_summary")
RECORD_COLUMNS = ("activity", "mean_enmo_mg", "steps", "cadence_spm", "repetitions")
TIME = pl.col("time_ms")


@pytest.fixture(scope="module")
def table():
    """Five minutes that span UTC midnight, with three of walking at about 102 steps a minute."""
    samples = simulate_motion([("rest", 60), ("walking", 180), ("rest", 60)], seed=0)
    return build_samples_table(samples).with_columns(TIME.cast(pl.Int64) + 16 * 3_600_000 - 120_000)


@pytest.fixture
def pipeline(pipeline):
    pipeline.model = "shipped"
    return pipeline


def write_table(pipeline, name, rows):
    return pipeline.write_source_file(name, rows.write_csv().encode())


def read_table(pipeline, name):
    rows = pl.read_delta(f"{pipeline.lake}/tables/{name}")
    return rows.sort(rows.columns[:2])


def test_pieces_and_overlaps_give_the_metrics_of_the_whole_file(pipeline, table, cli):
    path = write_table(pipeline, "ann.csv", table)
    pipeline.run_nightly()
    record = pipeline.read_table("activity_records").row(0, named=True)
    assert (record["activity"], record["repetitions"], record["origin"]) == ("walking", None, "model")
    assert (record["cadence_spm"], record["steps"]) == pytest.approx((102, 306), rel=0.08)
    assert read_table(pipeline, "daily_summary")["exercise_minutes"].sum() == pytest.approx(
        record["duration_s"] / 60, abs=1e-3
    )

    measurements = measure_file(path, load_bundle())
    assert measurements.records[RECORD_COLUMNS].rows() == pipeline.read_table("activity_records")[RECORD_COLUMNS].rows()
    assert_frame_equal(measurements.minutes, read_table(pipeline, "minute_metrics").drop("user_id", "day_key"))
    assert pl.read_csv(cli("segment", path, "--metrics").data)["steps"].to_list() == [record["steps"]]

    path.unlink()
    pieces = pipeline.with_lake("pieces")
    for index, rows in enumerate([table[20_000:], table[:9_050], table[9_050:22_000]]):
        write_table(pieces, f"ann ({index + 1}).csv", rows)
        pieces.run_nightly()
    for name in METRIC_TABLES:
        assert_frame_equal(read_table(pieces, name), read_table(pipeline, name), abs_tol=0.01)


def test_corrected_clock_moves_the_minutes_and_fills_the_days_between(pipeline, table):
    write_table(pipeline, "ann (1).csv", table[:9000])
    write_table(pipeline, "ann (2).csv", table[15_000:].with_columns(TIME + 5 * DAY_MS))
    pipeline.run_nightly()
    assert read_table(pipeline, "daily_summary")["recorded_hours"].is_null().to_list() == [False, *[True] * 5, False]
    write_table(pipeline, "ann (2).csv", table[15_000:].with_columns(TIME + DAY_MS))
    pipeline.run_nightly()
    assert read_table(pipeline, "daily_summary")["recorded_hours"].is_null().to_list() == [False, True, False]
    assert read_table(pipeline, "minute_metrics")["recorded_s"].sum() == 240
    assert read_table(pipeline, "weekly_summary")["week_start"].to_list() == [date(2026, 3, 2)]


def test_saved_zone_and_thresholds_apply_to_stored_minutes_without_samples(pipeline, table):
    write_table(pipeline, "ann.csv", table)
    pipeline.run_nightly()
    assert read_table(pipeline, "daily_summary")["inactive_minutes"].sum() == 2
    shutil.rmtree(pipeline.lake / "samples")
    pipeline.run_nightly(timezone="Asia/Tokyo", cut_points_mg="1000,2000,3000", valid_day_hours=0.05)
    assert "cut_points_mg=1000,2000,3000; valid_day_hours=0.05" in " ".join(pipeline.run_nightly().config_notices)
    days = read_table(pipeline, "daily_summary")
    assert days["local_date", "inactive_minutes", "is_valid_day"].rows() == [(date(2026, 3, 3), 5, True)]
    assert set(read_table(pipeline, "minute_metrics")["local_date", "intensity"].rows()) == {
        (date(2026, 3, 3), "inactive")
    }


@pytest.mark.parametrize("cut_points", ["100,50,400", "44,8;100,6;428,8", "1,2", "nan,1,2"])
def test_invalid_cut_points_are_rejected_before_anything_is_written(pipeline, cut_points):
    with pytest.raises(OptionError, match="cut_points_mg"):
        pipeline.run_nightly(cut_points_mg=cut_points)
    assert not pipeline.lake.exists()


def test_forget_erases_minutes_summaries_and_seconds(pipeline, table):
    write_table(pipeline, "ann.csv", table[:9000])
    write_table(pipeline, "bob.csv", table[15_000:])
    pipeline.run_nightly()
    assert not (pipeline.lake / "bi/minute_metrics.parquet").exists()
    erase_user(Lake.from_location(pipeline.lake), "ann")
    for name in METRIC_TABLES:
        assert set(read_table(pipeline, name)["user_id"]) == {"bob"}
    assert {path.name.split("-")[0] for path in pipeline.lake.glob("seconds/*/*/*")} == {compute_user_tag("bob")}
