"""Outages and lost responses, injected by a proxy in front of MinIO."""

import math
import time

import pytest

from tasks.storage.filesystem import list_files, parse_path
from tests.support.flow_processes import start_command, start_nightly, wait_for_exit_code
from tests.support.pipeline_harness import find_files_containing
from tests.support.s3_proxy import LOST_RESPONSES, SLOW_DOWN, TOO_MANY_REQUESTS, Failure

pytestmark = pytest.mark.integration

LAKE_LEASE = r"PUT \S+/lake/\.lock"
ATTEMPT_LEASE = r"PUT \S+/attempts/\w+\.lock"
RECORDS_COMMIT = r"PUT \S+/activity_records/_delta_log/0+1\.json"
POSTERIORS = r"PUT \S+/posteriors/"


@pytest.fixture
def s3_pipeline(populated_pipeline, bucket, proxy):
    populated_pipeline.lake = f"{bucket}/lake"
    return populated_pipeline


def start_run_command(pipeline):
    return start_command("run", pipeline.inbox, "--lake", pipeline.lake, "--model", pipeline.model)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("failure", "first_request"),
    [
        pytest.param(SLOW_DOWN, RECORDS_COMMIT, id="503-commit"),
        pytest.param(SLOW_DOWN, ATTEMPT_LEASE, id="503-attempt"),
        pytest.param(TOO_MANY_REQUESTS, r"GET \S+/_delta_log/\d+\.json", id="429-scan"),
        pytest.param(TOO_MANY_REQUESTS, POSTERIORS, id="429-infer"),
    ],
)
def test_run_completes_when_store_fails_for_30_s(s3_pipeline, proxy, prefect, failure, first_request):
    proxy.schedule_outage(first_request, failure, duration_s=30)
    run = start_run_command(s3_pipeline)
    _, stderr = run.communicate(timeout=400)
    print(f"Exited {time.monotonic() - proxy.outage_started_at:.0f} s after the outage began.\n{stderr}")
    assert run.returncode == 3, stderr
    assert "Retry 1 of 4" in stderr
    assert "3 processed, 1 duplicate, 1 quarantined" in stderr
    assert "\x1b" not in stderr
    assert s3_pipeline.read_results() == s3_pipeline.expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("failure", "first_request"),
    [pytest.param(SLOW_DOWN, RECORDS_COMMIT, id="503"), pytest.param(Failure(delay_s=60), POSTERIORS, id="timeout")],
)
def test_run_fails_within_five_minutes_when_outage_is_permanent(s3_pipeline, proxy, prefect, failure, first_request):
    proxy.schedule_outage(first_request, failure, duration_s=math.inf)
    run = start_run_command(s3_pipeline)
    _, stderr = run.communicate(timeout=500)
    elapsed_s = time.monotonic() - proxy.outage_started_at
    print(f"Exited {elapsed_s:.0f} s after the outage began.\n{stderr}")
    assert run.returncode == 1
    assert elapsed_s < 300
    (message,) = [line for line in stderr.splitlines() if ". Retry " not in line]
    assert message.startswith("Error: The storage is unavailable: ")

    proxy.restore_service()
    assert s3_pipeline.run_nightly().failed == ()
    assert s3_pipeline.read_results() == s3_pipeline.expected


@pytest.mark.parametrize("loss", LOST_RESPONSES)
@pytest.mark.parametrize(
    "request_pattern",
    [
        pytest.param(LAKE_LEASE, id="lake-lease"),
        pytest.param(ATTEMPT_LEASE, id="attempt-lease"),
        pytest.param(r"PUT \S+/_delta_log/0+\.json", id="creation"),
        pytest.param(RECORDS_COMMIT, id="records-commit"),
        pytest.param(r"PUT \S+/files/_delta_log/0+1\.json", id="ledger-commit"),
    ],
)
def test_run_needs_no_task_retry_when_put_response_is_lost(s3_pipeline, proxy, request_pattern, loss):
    proxy.fail_requests(request_pattern, LOST_RESPONSES[loss])
    s3_pipeline.executor.skip_derived_outputs()
    summary = s3_pipeline.run_nightly(lock_timeout_s=5)
    assert len(proxy.failed_requests) == 1
    assert (summary.processed_count, summary.published_record_count) == (3, 3)
    assert s3_pipeline.read_results() == s3_pipeline.expected
    assert len(s3_pipeline.read_table("files")) == 5
    assert [file.path for file in list_files(parse_path(s3_pipeline.lake)) if file.path.endswith(".lock")] == []


def test_nightly_flow_completes_when_every_first_conditional_put_loses_its_response(s3_pipeline, proxy, prefect):
    def select_failure(request):
        is_conditional = request.line.startswith("PUT") and "If-None-Match" in request.headers
        is_first = request.line not in [failed.line for failed in proxy.failed_requests]
        is_repeated_commit = "_delta_log" in request.line and not request.line.endswith("001.json")
        return LOST_RESPONSES["500"] if is_conditional and is_first and not is_repeated_commit else None

    proxy.select_failure = select_failure
    assert wait_for_exit_code(start_nightly(s3_pipeline, lock_timeout_s=5)) == 0
    assert len(proxy.failed_requests) >= 5
    assert s3_pipeline.read_results() == s3_pipeline.expected


@pytest.mark.parametrize("loss", LOST_RESPONSES)
@pytest.mark.parametrize(
    ("request_pattern", "skipped_count"),
    [
        pytest.param(LAKE_LEASE, 0, id="lease"),
        *(pytest.param(r"PUT \S+/recordings/_delta_log/\d+\.json", index, id=f"commit-{index}") for index in (0, 1)),
    ],
)
def test_maintain_and_forget_complete_when_put_response_is_lost(
    s3_pipeline, proxy, cli, request_pattern, skipped_count, loss
):
    s3_pipeline.executor.skip_derived_outputs()
    s3_pipeline.configure_execution(max_batch_size=2)  # Several files per table, so that there is a compaction.
    s3_pipeline.run_nightly()
    for command in (["maintain"], ["forget", "ann", "--yes"]):
        proxy.restore_service()
        proxy.fail_requests(request_pattern, LOST_RESPONSES[loss], skipped_count=skipped_count)
        result = cli(*command, "--lake", s3_pipeline.lake, "--lock-timeout-s", 5)
        assert result.status == 0, result.err
        assert len(proxy.failed_requests) == 1
        if command == ["maintain"]:
            assert s3_pipeline.read_results() == s3_pipeline.expected
    assert s3_pipeline.read_activities() == [("bob", "wave"), ("bob", "twist")]
    assert len(s3_pipeline.read_table("recordings")) == 1
    assert find_files_containing("ann (", s3_pipeline.lake) == []
