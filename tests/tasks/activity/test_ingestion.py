import itertools
import time
from dataclasses import replace
from datetime import UTC, datetime

import polars as pl
import pytest

from data_contracts.quality.recording_contracts import MAX_CLOCK_LEAD_MS
from flows.runner.summary_text import list_run_errors
from hls_models import save_bundle
from tasks.api import segment_arrays, segment_file
from tasks.config.options import Options
from tests.support.exports import build_huawei_export, build_huawei_table, build_si_table, format_tsv
from tests.support.lake_scenarios import compute_reference_results, write_mixed_inbox
from tests.support.motion import DAY_MS, START_MS


def test_source_files_are_not_modified(pipeline):
    write_mixed_inbox(pipeline)
    before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in pipeline.inbox.iterdir()}
    pipeline.run_nightly()
    assert {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in pipeline.inbox.iterdir()} == before


def test_flow_and_api_give_equal_records_for_any_batch_size(pipeline, bundle):
    row = pl.int_range(pl.len())
    gappy = pipeline.write_source_file(
        "ann.txt",
        format_tsv(build_huawei_table().filter(~row.is_between(1500, 1699), ~row.is_between(5800, 6199))).encode(),
    )
    slow = build_si_table(start_ms=START_MS + DAY_MS, rate_hz=25)
    pipeline.write_source_file("bob.csv", slow.write_csv().encode())
    pipeline.configure_execution(max_batch_size=1)
    pipeline.run_nightly()
    expected = segment_file(gappy, bundle) + segment_arrays(slow["time_ms"], slow.drop("time_ms"), bundle)
    records = pipeline.read_table("activity_records")
    actual = records.select("activity", pl.col("start_time", "end_time").dt.epoch("ms"), "confidence").rows()
    assert actual == [(record.activity, record.start_ms, record.end_ms, record.confidence) for record in expected]
    missing_s = records["duration_s"] * (1 - records["coverage"])
    assert missing_s.to_list() == pytest.approx([2, 4, 0, 0])
    assert pipeline.read_results() == compute_reference_results(pipeline)


def test_quarantined_file_is_retried_when_options_change(pipeline, bundle):
    save_bundle(replace(bundle, lowest_rate_hz=50.0), "demanding")
    local = pl.from_epoch("time_ms", "ms").dt.strftime("%F %T%.3f").alias("time")
    pipeline.write_source_file("slow.csv", build_si_table(rate_hz=25).write_csv().encode())
    pipeline.write_source_file("local.csv", build_si_table().with_columns(local).drop("time_ms").write_csv().encode())
    assert len(pipeline.run_nightly(model="demanding").quarantined) == 2
    pipeline.run_nightly(model="demanding", timezone="Europe/Berlin")
    assert pipeline.read_statuses() == {"slow.csv": "quarantined", "local.csv": "processed"}
    assert pipeline.read_table("recordings")["start_time"][0] == datetime(2026, 3, 2, 7, tzinfo=UTC)
    pipeline.run_nightly()
    assert pipeline.read_table("files")["status"].to_list() == ["processed"] * 2


def test_future_date_is_retried_after_it_has_passed(pipeline):
    now_ms = time.time_ns() // 10**6
    end_ms = now_ms + MAX_CLOCK_LEAD_MS - 30_000
    pipeline.write_source_file("soon.txt", build_huawei_export(start_ms=end_ms - 80_000))
    pipeline.write_source_file("later.txt", build_huawei_export(start_ms=now_ms + DAY_MS))
    pipeline.configure_execution(get_time_s=lambda: now_ms / 1000 - 60)
    assert ["in the future" in rejection.reason for rejection in pipeline.run_nightly().quarantined] == [True, True]
    pipeline.configure_execution(get_time_s=time.time)
    summary = pipeline.run_nightly()
    assert (summary.processed_count, summary.unchanged_count) == (1, 1)


def test_validator_decides_what_is_published(pipeline):
    pipeline.write_source_file("ann.txt", build_huawei_export())
    pipeline.configure_execution(validator=lambda batch, _: ["Rejected by the suite."] * len(batch))
    pipeline.run_nightly()
    assert (pipeline.read_latest_files()["ann.txt"].reason, pipeline.read_activities()) == (
        "Rejected by the suite.",
        [],
    )


def test_run_fails_when_most_new_files_are_rejected(pipeline):
    numbers = itertools.count()

    def run_fails(bad, good, **options):
        for index, number in zip(range(bad + good), numbers, strict=False):
            pipeline.write_source_file(
                f"{number}.txt", b"" if index < bad else build_huawei_export([("rest", 4)], seed=number)
            )
        return bool(list_run_errors(pipeline.run_nightly(**options), Options()))

    assert [run_fails(4, 0), run_fails(5, 5), run_fails(5, 4), run_fails(0, 0, timezone="UTC")] == [
        False,
        False,
        True,
        False,
    ]


def test_batches_end_at_the_estimated_hours_of_each_format(pipeline, skip_derived_outputs):
    for name in ("ann.csv", "bob.csv", "cat.cwa", "dan.edf", "eve.gt3x"):
        pipeline.write_source_file(name, name.encode() * 30_000)
    batch_sizes = []
    pipeline.executor.hooks["ingest"] = lambda _ingest, _context, files: batch_sizes.append(len(files)) or []
    pipeline.configure_execution(max_batch_hours=0.1)
    pipeline.run_nightly()
    assert batch_sizes == [3, 1, 1]
