import errno
from pathlib import Path

import polars as pl
import pytest
from botocore.exceptions import ClientError, EndpointConnectionError, NoCredentialsError, SSLError
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from s3fs.errors import translate_boto_error

from tasks.storage.errors import (
    StorageError,
    StorageUnavailableError,
    format_error,
    is_transient,
    translate_transient_errors,
)
from tasks.storage.filesystem import get_delta_options
from tests.support.s3_proxy import SLOW_DOWN, TOO_MANY_REQUESTS, Failure


def build_s3_error(status, code):
    response = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}
    return translate_boto_error(ClientError(response, "GetObject"))


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (ConnectionResetError(), True),
        (TimeoutError(), True),
        (EndpointConnectionError(endpoint_url="http://127.0.0.1"), True),
        (build_s3_error(503, "SlowDown"), True),
        (build_s3_error(429, "TooManyRequests"), True),
        (build_s3_error(400, "ExpiredToken"), True),
        (build_s3_error(501, "NotImplemented"), False),
        (build_s3_error(403, "AccessDenied"), False),
        (build_s3_error(404, "NoSuchKey"), False),
        (SSLError(endpoint_url="https://127.0.0.1", error="CERTIFICATE_VERIFY_FAILED"), False),
        (OSError("error sending request: invalid peer certificate: UnknownIssuer"), False),
        (StorageUnavailableError("error sending request"), False),
        (NoCredentialsError(), False),
        (OSError(errno.ENOSPC, "No space left on device"), False),
        (None, False),
    ],
    ids=repr,
)
def test_is_transient_classifies_error_and_its_wrapper(error, expected):
    wrapper = StorageError("Cannot read a file.")
    wrapper.__cause__ = error
    assert is_transient(error) is expected
    assert is_transient(wrapper) is expected


def test_is_transient_returns_when_error_is_its_own_cause():
    error = DeltaError("Invalid table")
    error.__cause__ = error
    assert not is_transient(error)


def test_is_transient_accepts_scan_error_when_log_entry_was_deleted():
    pl.DataFrame({"value": [1]}).write_delta("table")
    scan = pl.scan_delta(DeltaTable("table"))
    next(Path("table/_delta_log").glob("*.json")).unlink()
    with pytest.raises(DeltaError) as raised:
        scan.collect()
    assert is_transient(raised.value)


@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        (SLOW_DOWN, True),
        (TOO_MANY_REQUESTS, True),
        (Failure(400, "ExpiredToken"), True),
        (Failure(403, "AccessDenied"), False),
    ],
)
def test_is_transient_classifies_real_delta_and_polars_errors(bucket, proxy, monkeypatch, failure, expected):
    monkeypatch.setenv("POLARS_CLOUD_MAX_RETRIES", "1")
    options = get_delta_options(bucket)
    pl.DataFrame({"value": [1]}).write_delta(str(bucket), storage_options=options)
    for pattern in ("_delta_log", r"\.parquet"):
        proxy.fail_requests(pattern, failure, count=1000)
        with pytest.raises((OSError, DeltaError, pl.exceptions.PolarsError)) as raised:
            pl.scan_delta(DeltaTable(str(bucket), storage_options=options)).collect()
        assert is_transient(raised.value) is expected, raised.value
        assert "\x1b" not in format_error(raised.value)


def test_translate_transient_errors_replaces_only_transient_errors():
    with pytest.raises(StorageError, match="unavailable: reset by peer"), translate_transient_errors():
        raise ConnectionResetError("reset\nby peer")
    with pytest.raises(BrokenPipeError), translate_transient_errors():
        raise BrokenPipeError
    with pytest.raises(KeyError), translate_transient_errors():
        raise KeyError
