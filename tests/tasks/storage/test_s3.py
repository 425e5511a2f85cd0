"""Sources and models on a stand-in S3 server."""

import errno
import pickle
import time
from contextlib import suppress

import fsspec
import pytest
from botocore.exceptions import EndpointConnectionError, ReadTimeoutError
from s3fs import S3FileSystem

from tasks.storage.filesystem import parse_path
from tasks.storage.s3 import StrictS3
from tests.support.exports import build_huawei_export
from tests.support.s3_proxy import Failure


@pytest.fixture
def s3_pipeline(pipeline, s3):
    s3.mkdir("watches")
    pipeline.inbox = "s3://watches/inbox"
    pipeline.executor.skip_derived_outputs()
    return pipeline


def wait_for_next_second():
    """S3's modification times are whole seconds."""
    time.sleep(1.1)


def test_run_reads_source_and_model_from_s3(s3_pipeline, s3):
    s3.put(s3_pipeline.model, "watches/model", recursive=True)
    s3.pipe("watches/inbox/ann #1.txt", build_huawei_export())
    s3.pipe({"watches/inbox/empty.txt": b"", "watches/inbox-old/bob.txt": b""})
    options = {"source": "s3://watches/inbox/", "model": "s3://watches/model"}
    s3_pipeline.run_nightly(**options)
    assert s3_pipeline.read_statuses() == {"ann #1.txt": "processed", "empty.txt": "quarantined"}
    assert s3_pipeline.run_nightly(**options).unchanged_count == 2
    s3.pipe("watches/inbox/ann #1.txt", build_huawei_export([("twist", 90)]))
    s3_pipeline.run_nightly(**options)
    assert s3_pipeline.read_activities() == [("ann #1", "twist")]


def test_run_skips_processed_and_unreadable_objects_when_upload_is_identical(s3_pipeline, s3):
    objects = {"watches/inbox/ann.txt": build_huawei_export(), "watches/inbox/empty.txt": b""}
    s3.pipe(objects)
    s3_pipeline.run_nightly()
    wait_for_next_second()
    s3.pipe(objects)
    assert s3_pipeline.run_nightly().unchanged_count == 2


def test_run_quarantines_archived_object_until_it_is_uploaded_again(s3_pipeline, s3):
    s3.pipe_file("watches/inbox/ann.txt", build_huawei_export(), StorageClass="GLACIER")
    assert s3_pipeline.run_nightly().failed == ()
    row = s3_pipeline.read_latest_files()["ann.txt"]
    assert (row.status, row.reason_code, row.user_id) == ("quarantined", "archived", "ann")
    assert s3_pipeline.run_nightly().unchanged_count == 1
    wait_for_next_second()
    s3.pipe_file("watches/inbox/ann.txt", build_huawei_export())
    assert s3_pipeline.run_nightly().processed_count == 1

    s3.pipe_file("watches/inbox/ann.txt", build_huawei_export(), StorageClass="GLACIER")
    assert s3_pipeline.run_nightly().unchanged_count == 1
    assert s3_pipeline.read_statuses() == {"ann.txt": "processed"}


def test_command_prints_one_message_when_aws_profile_is_unknown(s3, cli, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "mistyped")
    StrictS3.clear_instance_cache()
    result = cli("run", "s3://watches/inbox", "--dry-run")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert "mistyped" in result.err


def test_parse_path_uses_strict_s3_and_leaves_fsspec_registry_unchanged(s3):
    assert fsspec.get_filesystem_class("s3") is S3FileSystem
    s3.mkdir("watches")
    s3.pipe("watches/lake/lake.json", b"{}")
    path = parse_path("s3://watches/lake")
    derived_paths = [path / "file", path.parent, path.resolve(), path.with_suffix(".lock"), *path.glob("*")]
    for derived_path in (path, *derived_paths, pickle.loads(pickle.dumps(path))):
        assert type(derived_path.fs) is StrictS3
    assert fsspec.get_filesystem_class("s3") is S3FileSystem


def test_strict_s3_fails_next_request_at_once_when_store_has_timed_out(bucket, proxy, monkeypatch):
    monkeypatch.setattr(StrictS3, "read_timeout", 0.5)
    proxy.fail_requests("", Failure(delay_s=5), count=3)
    with pytest.raises(ReadTimeoutError):
        (bucket / "first").is_file()
    with pytest.raises(ConnectionError, match="did not respond"):
        (bucket / "second").is_file()
    assert len(proxy.requests) == 3
    time.sleep(1)
    assert not (bucket / "second").is_file()


@pytest.mark.parametrize("error", [EndpointConnectionError(endpoint_url="here"), OSError(errno.EBUSY, "Slow down")])
@pytest.mark.parametrize(
    "query",
    [
        lambda directory: (directory / "a.json").is_file(),
        lambda directory: (directory / "a.json").exists(),
        lambda directory: directory.parent.exists(),
        lambda directory: directory.is_dir(),
        lambda directory: list(directory.glob("*.json")),
        lambda directory: list(directory.glob("*")),
        lambda directory: list(directory.rglob("*")),
    ],
)
def test_strict_s3_never_reports_missing_file_when_request_fails(s3, monkeypatch, query, error):
    s3.mkdir("watches")
    s3.pipe("watches/lake/a.json", b"{}")
    directory = parse_path("s3://watches/lake")
    call_s3 = StrictS3._call_s3
    expected = query(directory)
    assert expected
    sent_requests = []

    async def call_or_fail(*arguments, **options):
        if len(sent_requests) == success_count:
            raise error
        sent_requests.append(arguments)
        return await call_s3(*arguments, **options)

    monkeypatch.setattr(StrictS3, "_call_s3", call_or_fail)
    for success_count in range(20):  # noqa: B007 - `call_or_fail` reads it
        sent_requests.clear()
        with suppress(type(error)):
            assert query(directory) == expected
            break
    assert 0 < success_count < 19
