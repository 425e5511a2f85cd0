import datetime
import ipaddress
import os
import re
import ssl
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tasks.storage.filesystem import get_delta_options
from tasks.storage.s3 import StrictS3
from tests.support.exports import build_huawei_export
from tests.support.s3_proxy import SLOW_DOWN, Failure, route_through_proxy

WRITE_AND_SCAN = """
import polars as pl
from deltalake import DeltaTable
from tasks.storage.filesystem import get_delta_options, parse_path

options = get_delta_options(parse_path("s3://watches/table"))
pl.DataFrame({"value": [7]}).write_delta("s3://watches/table", storage_options=options)
print(pl.scan_delta(DeltaTable("s3://watches/table", storage_options=options)).collect().item())
"""


@pytest.mark.parametrize("failure", [None, Failure(403, "AccessDenied")])
def test_get_delta_options_uses_bucket_region_and_asks_once(bucket, proxy, monkeypatch, failure):
    monkeypatch.setenv("AWS_REGION", "us-west-2")
    proxy.response_headers["x-amz-bucket-region"] = "eu-central-1"
    proxy.fail_requests("HEAD", failure)
    assert [get_delta_options(bucket)["aws_region"] for _ in range(2)] == ["eu-central-1"] * 2
    assert [request.line for request in proxy.requests] == ["HEAD /watches"]
    assert "/us-west-2/" in proxy.requests[0].headers["Authorization"]


def test_get_delta_options_does_not_guess_region_when_store_is_unavailable(bucket, proxy):
    proxy.fail_requests("HEAD", SLOW_DOWN, count=100)
    with pytest.raises(OSError, match="Service Unavailable"):
        get_delta_options(bucket)


def test_get_delta_options_uses_aws_region_and_no_endpoint_when_none_is_configured(bucket, monkeypatch):
    store = mock.Mock(**{"call_s3.return_value": {}})  # Without an endpoint, a real request would go to AWS.
    monkeypatch.setattr("tasks.storage.delta_options.StrictS3", lambda: store)
    monkeypatch.setenv("AWS_CONFIG_FILE", "absent")
    monkeypatch.setenv("AWS_REGION", "eu-central-1")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    options = get_delta_options(bucket)
    assert options["aws_region"] == "eu-central-1"
    assert "aws_endpoint_url" not in options


def test_commit_continues_with_new_credentials_when_the_old_ones_expire(pipeline, bucket, proxy, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "old")

    def expire_token_during_commit(request):
        if re.match("PUT .*/activity_records/part-", request.line):
            monkeypatch.setenv("AWS_SESSION_TOKEN", "new")
        is_stale = request.headers["x-amz-security-token"] != os.environ["AWS_SESSION_TOKEN"]
        # s3fs refreshes a role's credentials by itself.
        return Failure(400, "ExpiredToken") if is_stale and "object_store" in request.headers["User-Agent"] else None

    proxy.select_failure = expire_token_during_commit
    pipeline.lake = str(bucket)
    pipeline.executor.skip_derived_outputs()
    pipeline.write_source_file("ann.txt", build_huawei_export())
    assert pipeline.run_nightly().processed_count == 1
    assert proxy.failed_requests
    assert pipeline.read_activities() == [("ann", "wave"), ("ann", "twist")]


def test_run_sends_encryption_headers_with_every_write(pipeline, bucket, proxy, monkeypatch):
    monkeypatch.setenv("AWS_SERVER_SIDE_ENCRYPTION", "aws:kms")
    monkeypatch.setenv("AWS_SSE_KMS_KEY_ID", "test-key")
    StrictS3.clear_instance_cache()
    pipeline.lake = str(bucket)
    pipeline.executor.skip_derived_outputs()
    pipeline.write_source_file("ann.txt", build_huawei_export())
    assert pipeline.run_nightly().processed_count == 1
    names = ("x-amz-server-side-encryption", "x-amz-server-side-encryption-aws-kms-key-id")
    writes = [request for request in proxy.requests if request.line.startswith("PUT")]
    assert {tuple(request.headers[name] for name in names) for request in writes} == {("aws:kms", "test-key")}


def test_delta_lake_and_polars_trust_aws_ca_bundle(s3, request):
    s3.mkdir("watches")
    tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    write_loopback_certificate(Path("certificate.pem"), Path("key.pem"))
    tls_context.load_cert_chain("certificate.pem", "key.pem")
    with route_through_proxy(tls_context):
        # In a child process, because the clients load their CAs once.
        env = os.environ | {"AWS_CA_BUNDLE": "certificate.pem", "PYTHONPATH": str(request.config.rootpath)}
        assert subprocess.check_output([sys.executable, "-c", WRITE_AND_SCAN], env=env, timeout=120).strip() == b"7"


def write_loopback_certificate(certificate_path, key_path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    now = datetime.datetime.now(datetime.UTC)
    one_day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - one_day, now + one_day)
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(addresses, critical=False).sign(key, hashes.SHA256())
    encoding = serialization.Encoding.PEM
    certificate_path.write_bytes(certificate.public_bytes(encoding))
    key_path.write_bytes(key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
