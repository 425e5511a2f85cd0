from pathlib import Path

import pytest

from tasks.lake.snapshot import LakeSnapshot
from tasks.reports.recording import render_recording_report
from tests.support.exports import build_huawei_export


def render_with_policy(pipeline, policy):
    Path("policy.toml").write_text(policy)
    pipeline.write_source_file("ann.txt", build_huawei_export())
    pipeline.run_nightly(policy="policy.toml")
    recording_id = pipeline.read_table("recordings")["recording_id"].item()
    return render_recording_report(LakeSnapshot(pipeline.open_lake()), recording_id).decode()


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("merge_gap_s = 8", "A rest of under 8 s counts"),
        ("merge_gap_s = 8\nmerge_gap_s_by_class = {wave = 3}", "A rest of under 8 s (twist) or 3 s (wave) counts"),
        ("merge_gap_s = 0\nmerge_gap_s_by_class = {wave = 3}", "A rest of under 3 s (wave) counts"),
        ("merge_gap_s = 8\nmerge_gap_s_by_class = {wave = 3, twist = 3}", "A rest of under 3 s counts"),
    ],
)
def test_recording_report_states_the_merge_gap_of_each_published_class(
    pipeline, skip_derived_outputs, policy, expected
):
    assert expected in render_with_policy(pipeline, policy)


def test_recording_report_names_the_fused_scales_when_the_policy_omits_one(pipeline, skip_derived_outputs, bundle):
    scales = list(bundle.scale_names[1:])
    assert f"use only those from {' and '.join(scales)} of motion" in render_with_policy(pipeline, f"scales = {scales}")
