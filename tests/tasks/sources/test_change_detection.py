from datetime import UTC, datetime, timedelta

import pytest

from tasks.lake.file_versions import SourceFile
from tasks.sources.change_detection import get_file_state

PROCESSED_AT = datetime(2026, 3, 2, tzinfo=UTC)


@pytest.mark.parametrize(
    ("reason_code", "upload_delay_s", "expected"),
    [
        ("crash_limit", 1, "changed"),
        ("archived", 1, "changed"),
        ("crash_limit", -1, "quarantined"),
        ("contract_violation", 1, "quarantined"),
    ],
)
def test_get_file_state_reports_identical_upload_only_when_retry_can_succeed(reason_code, upload_delay_s, expected):
    modified_at = PROCESSED_AT + timedelta(seconds=upload_delay_s)
    file = SourceFile("s3://watches/ann.txt", 10, modified_at, "etag", modified_at)
    state = {
        "etag": "etag",
        "is_deleted": False,
        "status": "quarantined",
        "reason_code": reason_code,
        "processed_at": PROCESSED_AT,
    }
    assert get_file_state(file, {file.source_uri: state}) == expected
