import errno
import os
from pathlib import Path
from unittest import mock

import pytest

from tasks.storage import filesystem
from tasks.storage.errors import StorageError
from tests.support.s3_proxy import Failure


@pytest.mark.parametrize("content", [b"", b"content"])
def test_write_bytes_sends_one_request_when_file_is_small(bucket, proxy, content):
    filesystem.write_bytes(bucket / "file", content)
    assert [request.line for request in proxy.requests] == ["PUT /watches/prefix/file"]
    assert (bucket / "file").read_bytes() == content


@pytest.mark.parametrize("failing_request", [r"PUT .*partNumber", r"POST .*uploadId"])
def test_write_bytes_aborts_multipart_upload_when_it_fails(bucket, proxy, s3, monkeypatch, failing_request):
    monkeypatch.setattr(filesystem, "_MAX_SPOOLED_BYTES", 10)
    filesystem.write_bytes(bucket / "file", b"the first version")
    proxy.fail_requests(failing_request, Failure(403, "AccessDenied"))
    with pytest.raises(PermissionError):
        filesystem.write_bytes(bucket / "file", b"the second version")
    assert s3.list_multipart_uploads("watches") == []
    assert (bucket / "file").read_bytes() == b"the first version"


def test_open_output_uploads_nothing_when_writer_fails(bucket):
    def write_and_fail():
        with filesystem.open_output(bucket / "records.csv") as file:
            file.write(b"header")
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        write_and_fail()
    assert not (bucket / "records.csv").exists()


def test_write_bytes_succeeds_when_reader_closes_target(monkeypatch):
    replace = mock.Mock(wraps=os.replace, side_effect=[PermissionError(errno.EACCES, "Denied"), mock.DEFAULT])
    monkeypatch.setattr(os, "replace", replace)
    filesystem.write_bytes(Path("bi/files.parquet"), b"new")
    assert Path("bi/files.parquet").read_bytes() == b"new"


def test_write_bytes_names_target_when_it_stays_open(monkeypatch):
    filesystem.write_bytes(path := Path("bi/files.parquet"), b"old")
    monkeypatch.setattr(os, "replace", mock.Mock(side_effect=PermissionError(errno.EACCES, "Denied")))
    monkeypatch.setattr("time.sleep", mock.Mock())
    with pytest.raises(StorageError, match=r"Cannot replace bi.files\.parquet .* Close any program"):
        filesystem.write_bytes(path, b"new")
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]
