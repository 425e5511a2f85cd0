"""Uploads that overlap or continue one another."""

import itertools
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import resample_poly

from hls_models import load_bundle, save_bundle
from hls_models.simulation import simulate_motion
from tasks.api import segment_file
from tasks.lake.array_store import SeriesReader
from tests.support.exports import build_huawei_export, build_samples_table, build_si_table
from tests.support.lake_scenarios import save_other_model
from tests.support.motion import START_MS
from tests.support.pipeline_harness import PipelineHarness

pytestmark = [pytest.mark.scenario, pytest.mark.usefixtures("skip_derived_outputs")]

SCRIPT = [("rest", 15), ("wave", 40), ("rest", 6), ("wave", 30), ("twist", 35), ("rest", 110), ("twist", 30)]


def write_parquet_file(pipeline, name, table):
    table.write_parquet(pipeline.write_source_file(name, b""))


def read_record_intervals(pipeline):
    records = pipeline.read_table("activity_records")
    return records["activity"].to_list(), records.select(pl.col("start_time", "end_time").dt.epoch("ms")).to_numpy()


def upload_in_parts(pipeline, table, rng, count):
    """At least 4 s each; some overlap their neighbours; in any order, over up to three runs."""
    cuts = [0, *np.sort(rng.choice(np.arange(1, len(table) // 500), count - 1, replace=False)) * 500, len(table)]
    cuts[1:-1] += rng.integers(100, size=count - 1)
    parts = [table[max(a - rng.choice([0, 0, 37, 1500]), 0) : b] for a, b in itertools.pairwise(map(int, cuts))]
    for run_indices in np.array_split(rng.permutation(count), rng.integers(1, 4)):
        for index in run_indices:
            write_parquet_file(pipeline, f"ann ({index}).parquet", parts[index])
        assert pipeline.run_nightly().failed == ()


def assert_matches_whole_file(pipeline, table, bundle, tolerance_s):
    table.write_parquet(whole := pipeline.lake.with_name("whole.parquet"))
    expected, (activities, actual) = segment_file(whole, bundle), read_record_intervals(pipeline)
    assert activities == [record.activity for record in expected]
    assert np.abs(actual - [(record.start_ms, record.end_ms) for record in expected]).max() <= 1000 * tolerance_s
    assert pipeline.read_table("activity_records")["coverage"].min() > 0.99
    assert pipeline.read_table("recordings")["record_count"].sum() == len(expected)


@settings(max_examples=5)
@given(st.integers(0, 10_000), st.integers(2, 7))
def test_parts_in_any_order_give_the_records_of_the_whole(bundle, model, seed, count):
    with tempfile.TemporaryDirectory() as directory:
        pipeline = PipelineHarness(directory, model)
        pipeline.executor.skip_derived_outputs()
        upload_in_parts(pipeline, build_si_table(SCRIPT), np.random.default_rng(seed), count)
        assert_matches_whole_file(pipeline, build_si_table(SCRIPT), bundle, tolerance_s=1.5)
        at_once = pipeline.with_lake("at once")
        at_once.run_nightly()
        assert pipeline.read_results() == at_once.read_results()


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 40))])
def test_real_motion_in_parts(pipeline, reference_data_directory, seed):
    paths = sorted(reference_data_directory.glob("corpora/wisdm/dev/*.parquet"))
    samples = resample_poly(pl.read_parquet(paths[seed % len(paths)]).drop("time_ms").to_numpy(), 5, 1, padtype="line")
    pipeline.model, table = "shipped", build_samples_table(samples).with_columns(pl.col("time_ms") + 370 * seed)
    upload_in_parts(pipeline, table, np.random.default_rng(seed), count=4 + seed % 12)
    assert_matches_whole_file(pipeline, table, load_bundle(), tolerance_s=0.05)


def test_workout_across_a_short_gap_belongs_to_the_recording_in_which_it_starts(pipeline):
    pipeline.write_source_file("ann (2).txt", build_huawei_export([("wave", 20), ("rest", 10)], START_MS + 36_000))
    pipeline.run_nightly()
    pipeline.write_source_file("ann (1).txt", build_huawei_export([("rest", 10), ("wave", 20)]))
    pipeline.run_nightly()
    (record,) = pipeline.read_table("activity_records").iter_rows(named=True)
    assert (record["duration_s"], record["coverage"]) == (pytest.approx(46, abs=3), pytest.approx(40 / 46, abs=0.02))
    assert pipeline.read_table("recordings")["record_count"].to_list() == [1, 0]
    assert record["recording_id"] == pipeline.read_table("recordings")["recording_id"][0]


def test_arrays_read_per_run_do_not_grow_with_the_history(pipeline, monkeypatch):
    pipeline.model, read, counts = "shipped", SeriesReader.open_series, []
    monkeypatch.setattr(SeriesReader, "open_series", lambda *arguments: counts.append(index) or read(*arguments))
    for index in range(5):
        # Each ends in mid-workout, and the next goes on with it.
        table = build_samples_table(simulate_motion([("running", 50), ("rest", 800), ("running", 50)], index))
        write_parquet_file(pipeline, f"ann ({index}).parquet", table.with_columns(pl.col("time_ms") + index * 900_000))
        pipeline.run_nightly()
    assert 0 < counts.count(4) <= counts.count(2)
    assert pipeline.read_table("activity_records")["duration_s"].to_list() == pytest.approx([50, *[100] * 4, 50], abs=3)


def test_new_model_rewrites_only_the_workout_at_the_boundary(pipeline, bundle):
    table = build_si_table([("twist", 20), ("rest", 20), ("wave", 40), ("rest", 10)])
    write_parquet_file(pipeline, "ann (1).parquet", table[:6000])
    pipeline.run_nightly()
    weights = {name: value + 0.01 if name.endswith("head.6.bias") else value for name, value in bundle.weights.items()}
    save_bundle(newer := replace(bundle, weights=weights), "newer")
    write_parquet_file(pipeline, "ann (2).parquet", table[6000:])
    assert pipeline.run_nightly(model="newer").outdated_recording_count == 1
    records = pipeline.read_table("activity_records")
    assert records.select("activity", "model_id").rows() == [("twist", bundle.model_id), ("wave", newer.model_id)]
    assert records["duration_s"][1] == pytest.approx(40, abs=3)


def test_top_k_is_per_recording(pipeline):
    Path("cap.toml").write_text("top_k = 1")
    table = build_si_table([("twist", 20), ("rest", 20), ("wave", 20), ("rest", 20)] * 2)
    for index in (1, 0):
        write_parquet_file(pipeline, f"ann ({index}).parquet", table[8000 * index : 8000 * (index + 1)])
        pipeline.run_nightly(policy="cap.toml")
    assert pipeline.read_table("recordings")["record_count"].to_list() == [1, 1]


def test_workers_see_the_same_timelines(pipeline):
    pipeline.executor.worker_count = 2
    short, later_ms = [("wave", 20)], 4 * 86_400_000
    write_parquet_file(
        pipeline, "ann (1).parquet", pl.concat([build_si_table(short), build_si_table(short, START_MS + later_ms)])
    )
    write_parquet_file(pipeline, "ann (2).parquet", build_si_table(short, START_MS + later_ms + 20_000, seed=1))
    pipeline.run_nightly()
    write_parquet_file(pipeline, "ann (0).parquet", build_si_table(short, START_MS - 20_000, seed=2))
    write_parquet_file(pipeline, "bob.parquet", build_si_table(short, START_MS + later_ms))
    pipeline.run_nightly()
    assert pipeline.read_table("activity_records")["duration_s"].to_list() == pytest.approx([40, 40, 20], abs=1)


CHARGER = [("still", 200)]


def build_device_table(script, start_ms, seed):
    """During `still`, the device is off the wrist and measures only gravity and noise."""
    table = build_si_table(script, start_ms, seed=seed)
    is_still = np.repeat([name == "still" for name, _ in script], [100 * seconds for _, seconds in script])
    samples = table.drop("time_ms").to_numpy().copy()
    samples[is_still] = np.random.default_rng(seed).normal([0, 0, 9.81, 0, 0, 0], 0.01, (is_still.sum(), 6))
    return table.with_columns(pl.DataFrame(samples, table.columns[1:], orient="row"))


@pytest.mark.parametrize("offset_ms", [-60_000, 0, 5003])
@pytest.mark.parametrize("order", [("watch", "charger"), ("charger", "watch")])
def test_longer_stationary_recording_does_not_erase_the_worn_devices_records(pipeline, order, offset_ms):
    tables = {"watch": build_si_table(), "charger": build_device_table(CHARGER, START_MS + offset_ms, seed=1)}
    for name in order:
        write_parquet_file(pipeline, f"ann/{name}.parquet", tables[name])
        assert pipeline.run_nightly(user_pattern="folder").removed_record_count == 0
    activities, intervals_ms = read_record_intervals(pipeline)
    assert activities == ["wave", "twist"]
    np.testing.assert_allclose(intervals_ms - START_MS, [[10_000, 35_000], [50_000, 70_000]], atol=2000)


def test_each_device_owns_the_time_in_which_it_was_worn(pipeline):
    first = build_device_table([("rest", 10), ("wave", 30), ("rest", 10), ("still", 600)], START_MS, seed=1)
    second = build_device_table([("still", 300), ("rest", 10), ("twist", 30), ("still", 260)], START_MS + 1000, seed=2)
    write_parquet_file(pipeline, "ann (1).parquet", first)
    write_parquet_file(pipeline, "ann (2).parquet", second)
    pipeline.run_nightly()
    assert pipeline.read_activities() == [("ann", "wave"), ("ann", "twist")]
    assert pipeline.read_table("recordings")["record_count"].to_list() == [1, 1]


@pytest.mark.parametrize(("second_start_s", "expected_durations_s"), [(60, [50]), (13, [])])
def test_truncated_record_has_current_coverage_and_the_minimum_duration(
    pipeline, bundle, cli, second_start_s, expected_durations_s
):
    table = build_si_table([("rest", 10), ("wave", 90), ("rest", 10)])
    write_parquet_file(pipeline, "ann (1).parquet", pl.concat([table[:8000], table[8200:]]))
    pipeline.run_nightly()
    assert pipeline.read_table("activity_records")["coverage"].item() < 0.99
    cli("maintain", "--keep-samples-days", "30")
    save_other_model(bundle, "other")
    write_parquet_file(
        pipeline, "ann (2).parquet", build_si_table([("twist", 130)], START_MS + 1000 * second_start_s, seed=1)
    )
    pipeline.run_nightly(model="other")
    truncated = pipeline.read_table("activity_records").filter(activity="wave")
    assert truncated["duration_s"].to_list() == pytest.approx(expected_durations_s, abs=2)
    assert truncated["coverage"].to_list() == [1] * len(expected_durations_s)
