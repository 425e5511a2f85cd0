from pathlib import Path

import pytest

from tasks.lake.layout import Lake
from tasks.lake.snapshot import LakeSnapshot
from tasks.reports.recording_data import load_report_data
from tests.support.exports import build_huawei_export
from tests.support.motion import START_MS


def test_load_report_data_drops_no_candidate_when_workout_spans_two_recordings(pipeline, skip_derived_outputs):
    Path("long.toml").write_text("min_duration_s = 30")
    pipeline.write_source_file("ann (1).txt", build_huawei_export([("rest", 10), ("wave", 20)]))
    pipeline.write_source_file(
        "ann (2).txt", build_huawei_export([("wave", 20), ("rest", 10)], START_MS + 30_000, seed=1)
    )
    pipeline.run_nightly(policy="long.toml")
    snapshot = LakeSnapshot(Lake.from_location(pipeline.lake))
    first, second = (load_report_data(snapshot, key) for key in pipeline.read_table("recordings")["recording_id"])
    for data in (first, second):
        assert [record.duration_s for record in data.records] == pytest.approx([40], abs=2)
        assert (data.decoding.dropped, data.decoding.neighbor_count) == ([], 1)
