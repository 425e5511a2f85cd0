"""Source, lake and bundles on MinIO."""

import signal
import time

import httpx
import polars as pl
import pytest

from hls_models import load_bundle
from tasks.storage import lease, locks
from tasks.storage.filesystem import parse_path
from tasks.storage.s3 import StrictS3
from tests.integration.conftest import SECRET_KEY
from tests.support.flow_processes import start_nightly, wait_for_exit_code
from tests.support.models import write_checkpoints
from tests.support.pipeline_harness import find_files_containing
from tests.support.servers import wait_until

pytestmark = pytest.mark.integration


def test_commands_give_reference_tables_when_source_and_lake_are_on_s3(populated_pipeline, bucket, prefect, cli):
    for path in sorted(populated_pipeline.inbox.iterdir()):
        (parse_path(bucket) / path.name).write_bytes(path.read_bytes())
    populated_pipeline.lake = f"{bucket}/the-lake"
    runs = [start_nightly(populated_pipeline, source=bucket) for _ in range(2)]
    assert [wait_for_exit_code(run) for run in runs] == [0, 0]
    records, recordings = populated_pipeline.read_results()
    assert records == populated_pipeline.expected[0]
    assert [row[:2] + row[3:] for row in recordings] == [row[:2] + row[3:] for row in populated_pipeline.expected[1]]
    assert populated_pipeline.run_nightly(source=bucket).unchanged_count == 5

    assert find_files_containing(SECRET_KEY, populated_pipeline.lake) == []
    for resource_type in ("logs", "flow_runs", "task_runs", "artifacts"):
        assert (
            SECRET_KEY not in httpx.post(f"{prefect}/{resource_type}/filter", trust_env=False).raise_for_status().text
        )
    cli("records", "--lake", populated_pipeline.lake, "--out", f"{bucket}/.out/records.csv")
    assert len(pl.read_csv(parse_path(f"{bucket}/.out/records.csv").read_bytes())) == 3

    assert cli("maintain", "--lake", populated_pipeline.lake, "--keep-samples-days", "0").status == 0
    assert not list(parse_path(populated_pipeline.lake).glob("samples/*/*"))
    assert cli("forget", "ann", "--lake", populated_pipeline.lake, "--yes").status == 0
    assert find_files_containing("ann (", populated_pipeline.lake) == []
    assert populated_pipeline.read_activities() == [("bob", "wave"), ("bob", "twist")]


def test_dry_run_lists_more_than_one_page_of_keys(bucket, cli):
    StrictS3().pipe({f"{bucket}/inbox/u{index}.txt": b"" for index in range(1100)})
    assert len(pl.read_csv(cli("run", f"{bucket}/inbox", "--dry-run").data)) == 1100


def test_models_import_writes_bundle_to_s3(bucket, cli, tmp_path):
    write_checkpoints(tmp_path / "published")
    command = ["models", "import", "published", "--classes", "a,b", "--out", f"{bucket}/net"]
    assert cli(*command).status == 0
    assert load_bundle(parse_path(f"{bucket}/net")).classes == ("a", "b")
    assert cli(*command).status != 0  # The output directory is no longer empty.


def test_lease_is_renewed_and_expired_lease_is_acquired(bucket, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_S", 4)
    path = parse_path(f"{bucket}/.lock")
    with locks.acquire_lock(path, 0) as check_lock:
        with pytest.raises(locks.LockUnavailableError), locks.acquire_lock(path, 6):
            pass
        check_lock()
    path.write_bytes(b"left by a dead process")
    with locks.acquire_lock(path, 30) as check_lock:
        path.write_bytes(b"taken by another process")
        time.sleep(2)
        with pytest.raises(lease.LeaseLostError):
            check_lock()
    assert path.read_bytes() == b"taken by another process"


def test_rerun_recovers_when_run_is_killed_between_table_commits(populated_pipeline, bucket, prefect, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_S", 8)
    populated_pipeline.lake = bucket
    run = start_nightly(populated_pipeline, killed_after="tasks.lake.transaction.Transaction._commit_rows")
    assert wait_for_exit_code(run) == -signal.SIGKILL
    assert parse_path(f"{bucket}/journal.zip").is_file()
    populated_pipeline.run_nightly()
    assert populated_pipeline.read_results() == populated_pipeline.expected


@pytest.mark.parametrize(
    "directory", ["samples", *(pytest.param(name, marks=pytest.mark.slow) for name in ("features", "fused"))]
)
def test_run_retries_task_when_store_restarts(populated_pipeline, bucket, prefect, minio_server, directory):
    def count_retries():
        query = {"logs": {"text": {"query": "Retry"}}}
        return len(httpx.post(f"{prefect}/logs/filter", json=query, trust_env=False).raise_for_status().json())

    populated_pipeline.lake = f"{bucket}/lake"
    retry_count = count_retries()
    run = start_nightly(populated_pipeline)
    wait_until(parse_path(f"{populated_pipeline.lake}/{directory}").exists)
    minio_server.kill()
    try:
        wait_until(lambda: count_retries() > retry_count, timeout_s=60)
    finally:
        minio_server.start()
    assert wait_for_exit_code(run) == 0
    assert populated_pipeline.read_results() == populated_pipeline.expected
