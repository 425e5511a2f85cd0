"""Recordings without a gyroscope, under models that accept or require one."""

from dataclasses import replace
from datetime import UTC, datetime

import polars as pl
import pytest

from flows.runner.summary_text import format_summary
from hls_models import save_bundle
from hls_models.core.bundle import Preprocessing, Scale
from hls_models.networks.stream.network import StreamConfig, StreamNetwork
from hls_models.networks.weights import export_weights
from tasks.api import RefusedError, segment_arrays, segment_file
from tasks.lake.layout import Lake
from tasks.lake.snapshot import LakeSnapshot
from tasks.reports.recording import render_recording_report
from tasks.serving.study_status import read_study_status
from tests.support.exports import build_si_table
from tests.support.motion import START_MS, assert_records_match

pytestmark = pytest.mark.usefixtures("skip_derived_outputs")

GYRO_COLUMNS = ["gyro_x", "gyro_y", "gyro_z"]


@pytest.fixture
def acc_bundle(bundle):
    """Save as `acc` a bundle that detects `wave` by the power of acceleration. `bundle` requires a gyroscope."""
    config = StreamConfig.from_json({"reads_axes": False, "width": 2, "head_depths": (1, 1)})
    network = StreamNetwork(len(bundle.classes) + 1, config).requires_grad_(False)
    for name, parameter in network.named_parameters():
        parameter.fill_(1 if name.endswith(".1.weight") and parameter.ndim == 1 else 0)
    network.slow[0].weight[0, 0] = network.second[0][0].weight[0, 0, 0, 1] = 1
    for head in network.heads:
        head.classify.weight[1, 0] = 8
        head.classify.bias[0] = 12
    preprocessing = Preprocessing((Scale("a", 1300, 100), Scale("b", 1300, 100)), lowpass_hz=8)
    changes = {"weights": export_weights(network), "config": config.to_json(), "preprocessing": preprocessing}
    save_bundle(acc_bundle := replace(bundle, architecture="stream", channel_counts=(3, 6), **changes), "acc")
    return acc_bundle


@pytest.fixture(scope="module")
def workout():
    return build_si_table([("rest", 30), ("wave", 100), ("rest", 30)])


def write_parquet_file(pipeline, name, table):
    table.write_parquet(path := pipeline.write_source_file(name, b""))
    return path


def test_file_is_retried_when_the_model_accepts_the_accelerometer_alone(pipeline, bundle, acc_bundle, workout):
    table = workout.drop(GYRO_COLUMNS)
    path = write_parquet_file(pipeline, "ann.parquet", table)
    (rejection,) = pipeline.run_nightly().quarantined
    assert "gyroscope" in rejection.reason
    with pytest.raises(RefusedError, match="gyroscope"):
        segment_file(path, bundle)
    assert pipeline.run_nightly().unchanged_count == 1

    assert pipeline.run_nightly(model="acc").processed_count == 1
    records = segment_file(path, acc_bundle)
    assert_records_match(records, [("wave", 30, 130)])
    assert segment_arrays(table["time_ms"], table.drop("time_ms"), acc_bundle) == records
    stored = pipeline.read_table("activity_records").select(pl.col("start_time").dt.epoch("ms"), "confidence")
    assert stored.rows() == [(record.start_ms, record.confidence) for record in records]
    (row,) = pipeline.read_table("recordings").iter_rows(named=True)
    assert row["gyro_rate_hz"] is None
    assert pl.read_parquet(next(pipeline.lake.glob("samples/*/*.parquet"))).columns == [*table.columns, "enmo_mg"]
    assert b"wave" in render_recording_report(LakeSnapshot(Lake.from_location(pipeline.lake)), row["recording_id"])


@pytest.mark.usefixtures("acc_bundle")
@pytest.mark.parametrize("acc_only_index", [0, 1])
def test_workout_spans_recordings_with_and_without_a_gyroscope(pipeline, workout, acc_only_index):
    for index, part in enumerate(workout.iter_slices(8000)):
        write_parquet_file(
            pipeline, f"ann ({index}).parquet", part.drop(GYRO_COLUMNS if index == acc_only_index else [])
        )
    assert pipeline.run_nightly(model="acc").processed_count == 2
    assert pipeline.read_activities() == [("ann", "wave")]
    assert pipeline.read_table("activity_records")["duration_s"].item() == pytest.approx(100, abs=2)


@pytest.mark.usefixtures("acc_bundle")
def test_gyroscope_model_keeps_the_records_of_a_stored_recording_without_one(pipeline, model, workout):
    write_parquet_file(pipeline, "ann (1).parquet", workout.drop(GYRO_COLUMNS))
    pipeline.run_nightly(model="acc")
    results = pipeline.read_results()
    summary = pipeline.run_backfill(model=model)
    assert (summary.skipped_recording_count, summary.updated_recording_count, summary.failed) == (1, 0, ())
    assert "or a gyroscope: 1." in format_summary(summary)
    assert pipeline.read_results() == results

    # The boundary tile of an adjacent recording cannot use its samples either.
    write_parquet_file(pipeline, "ann (2).parquet", build_si_table(start_ms=START_MS + 160_000))
    assert pipeline.run_nightly(model=model).failed == ()
    assert [activity for _, activity in pipeline.read_activities()] == ["wave", "wave", "twist"]


def test_status_counts_only_recordings_that_the_current_model_can_decode(pipeline, bundle, acc_bundle, workout, cli):
    def count_outdated():
        return read_study_status(LakeSnapshot(pipeline.open_lake()), datetime.now(UTC)).outdated_recording_count

    write_parquet_file(pipeline, "ann.parquet", workout.drop(GYRO_COLUMNS))
    write_parquet_file(pipeline, "bob.parquet", build_si_table(rate_hz=25, seed=1))
    write_parquet_file(pipeline, "cat.parquet", build_si_table(rate_hz=46, seed=2))  # Within the rate's tolerance.
    assert pipeline.run_nightly(model="acc").processed_count == 3
    save_bundle(replace(acc_bundle, classes=("first", "second")), "renamed")
    cli("models", "use", "renamed")
    assert count_outdated() == 3
    save_bundle(replace(bundle, lowest_rate_hz=50.0), "strict")
    cli("models", "use", "strict")
    assert count_outdated() == 1
    assert pipeline.run_backfill().updated_recording_count == 1
    assert count_outdated() == 0
