"""botocore's configuration, translated for the S3 clients of Delta Lake and polars."""

import atexit
import functools
import os
import ssl
import tempfile
from pathlib import Path
from typing import Any

import botocore.session
from botocore.configprovider import ConfiguredEndpointProvider
from botocore.httpsession import get_cert_path

from tasks.storage.errors import StorageError, get_s3_response, is_transient
from tasks.storage.s3 import StrictS3

type _Variables = tuple[tuple[str, str], ...]

_RETRY_TIMEOUT = "10s"  # The default is three minutes per request, which the task's retries would multiply.


def build_delta_options(bucket: str) -> dict[str, str]:
    """Return the `storage_options` for `bucket`, with the current credentials."""
    variables = tuple(sorted(item for item in os.environ.items() if item[0].startswith("AWS_")))
    session = _create_session(variables)
    if not (credentials := session.get_credentials()):
        raise StorageError("No AWS credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    if ca_bundle := session.get_config_variable("ca_bundle"):
        os.environ["SSL_CERT_FILE"] = _merge_ca_bundle(ca_bundle)  # The only CA setting that both clients read.
    key_id, secret, token = credentials.get_frozen_credentials()[:3]
    options = {
        "aws_access_key_id": key_id,
        "aws_secret_access_key": secret,
        "aws_session_token": token,
        "aws_region": _resolve_region(bucket, variables),
        "aws_endpoint_url": _get_configured_endpoint(session),
        "aws_allow_http": "true",
        "aws_server_side_encryption": os.environ.get("AWS_SERVER_SIDE_ENCRYPTION"),
        "aws_sse_kms_key_id": os.environ.get("AWS_SSE_KMS_KEY_ID"),
        "retry_timeout": _RETRY_TIMEOUT,
    }
    return {name: value for name, value in options.items() if value}


@functools.lru_cache(maxsize=1)
def _create_session(_cache_key: _Variables) -> Any:
    return botocore.session.get_session()


def _get_configured_endpoint(session: Any) -> str | None:
    if session.get_config_variable("ignore_configured_endpoint_urls"):
        return None
    endpoint: str | None = ConfiguredEndpointProvider(session.full_config, session.get_scoped_config(), "s3").provide()
    return endpoint


@functools.lru_cache
def _resolve_region(bucket: str, variables: _Variables) -> str:
    """Ask the store, because Delta Lake does not follow S3's redirect to the bucket's region."""
    try:
        response = StrictS3().call_s3("head_bucket", Bucket=bucket)
    except OSError as error:
        if is_transient(error):
            raise
        response = get_s3_response(error)  # A 403 has the header too.
    region = response.get("ResponseMetadata", {}).get("HTTPHeaders", {}).get("x-amz-bucket-region")
    configured_region = os.environ.get("AWS_REGION") or _create_session(variables).get_config_variable("region")
    return str(region or configured_region or "us-east-1")


@functools.cache
def _merge_ca_bundle(ca_bundle: str) -> str:
    """Write `ca_bundle` and the CAs trusted so far to one file, so that other HTTPS clients keep working."""
    paths = (ssl.get_default_verify_paths().cafile or get_cert_path(True), ca_bundle)
    content = b"\n".join(Path(path).read_bytes() for path in paths)
    with tempfile.NamedTemporaryFile(prefix="hls-har-", suffix=".pem", delete=False) as file:
        file.write(content)
    atexit.register(Path(file.name).unlink, missing_ok=True)
    return file.name
