"""Change planning and version resolution on rows alone, without files or a lake."""

from dataclasses import fields, replace
from datetime import UTC, datetime

import pytest

from data_contracts.quality.metrics import QualityMetrics
from tasks.lake.file_versions import Accepted, LedgerRow, PendingFile, Reason, Rejected
from tasks.lake.reason_codes import ReasonCode
from tasks.timeline.change_plan import FileChange, classify_file_change, plan_changes

UNREADABLE = Reason(ReasonCode.UNREADABLE, "")


def build_row(uri="ann.csv", *, samples="abcd", start_s=0, version=1, previous_version=1, is_format_1=False):
    """Each letter of `samples` stands for one block of values, of ten seconds."""
    listed_at = datetime.fromtimestamp(version, UTC)
    user_id = uri[:3]
    file = PendingFile(
        uri, 1, listed_at, str(version), listed_at, user_id, flow_run_id="", rules_id="",
        previous_listed_at=datetime.fromtimestamp(previous_version, UTC),
    )  # fmt: skip
    values = {field.name: 0 for field in fields(QualityMetrics)} | {"quarter_hours": (), "zigzag": int(samples, 36)}
    values |= {"start_ms": 1000 * start_s, "end_ms": 1000 * start_s + 10_000 * len(samples)}
    metrics = QualityMetrics(**values | dict.fromkeys(["row_count", "sample_count"], len(samples)))
    content_hash = f"{samples}@{start_s}"
    digests = b"" if is_format_1 else "".join(letter * 8 for letter in samples).encode()
    return LedgerRow(file, Accepted(content_hash, "si", metrics, f"{user_id}@{start_s}", content_hash, b"", digests))


def reject_row(row):
    return replace(row, result=Rejected(UNREADABLE, row.result.content_hash))


@pytest.mark.parametrize(
    ("row", "latest", "expected"),
    [
        (build_row(), None, FileChange.NEW),
        (build_row(version=2), build_row(), FileChange.TOUCHED),
        (build_row(version=2, samples="abcde"), build_row(), FileChange.MODIFIED),
        (build_row(), reject_row(build_row()), FileChange.RETRIED),
        (reject_row(build_row()), build_row(), FileChange.REINTERPRETED),
        (build_row(version=2), build_row(version=3), FileChange.STALE),
        (build_row(version=2), build_row(version=2), FileChange.STALE),
    ],
)
def test_file_change_is_classified(row, latest, expected):
    assert classify_file_change(row, latest) is expected


@pytest.mark.parametrize("is_format_1", [False, True])
@pytest.mark.parametrize(
    ("row", "deleted_uris", "expected_codes", "expected_change"),
    [
        (build_row(version=2, samples="abcde"), [], ["superseded", None], (["ann@0"], ["ann@0"])),
        (build_row(version=2, samples="xy"), [], [None, "truncated"], ([], [])),
        (build_row(version=2, start_s=3600), [], ["moved", None], (["ann@3600"], ["ann@0"])),
        (build_row(version=2, samples="wxyz", start_s=3600), [], [None, None], (["ann@3600"], [])),
        (build_row("ann2.csv", samples="ab"), [], [None, "same_recording"], ([], [])),
        (build_row("bob.csv"), [], [None, "same_content"], ([], [])),
        (build_row("bob.csv", start_s=60), ["ann.csv"], ["moved", None], (["bob@60"], ["ann@0"])),
        (build_row("bob.csv"), ["ann.csv"], ["moved", None], (["bob@0"], ["ann@0"])),
        (build_row("bob.csv", start_s=3600), [], [None, None], (["bob@3600"], [])),
    ],
    ids=[
        "grown",
        "truncated",
        "re-dated",
        "next day",
        "shorter",
        "copy",
        "rename and re-date",
        "rename",
        "other user and time",
    ],
)
def test_plan_resolves_versions(row, deleted_uris, expected_codes, expected_change, is_format_1):
    stored = replace(build_row(is_format_1=is_format_1), sequence=1)
    plan = plan_changes([stored], 1, [row], deleted_uris)
    rows = {1: stored} | {planned.sequence: planned for planned in plan.ledger_rows}
    assert [planned.reason_code for planned in rows.values()] == expected_codes
    computed = [recording.recording_id for change in plan.timeline_changes for recording in change.computed]
    removed = [recording.recording_id for change in plan.timeline_changes for recording in change.removed]
    assert (computed, removed) == expected_change
