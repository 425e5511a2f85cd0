"""A loopback proxy in front of a test's S3 server, which records requests and injects failures."""

import http.client
import os
import re
import threading
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from tasks.storage.s3 import StrictS3


@dataclass(frozen=True)
class Request:
    line: str  # Such as "PUT /bucket/key".
    headers: Message


@dataclass(frozen=True)
class Failure:
    """An error response. With no `status`, the connection is closed without one, after `delay_s`."""

    status: int | None = None
    code: str = ""
    is_applied: bool = False  # Whether the server gets the request nevertheless.
    delay_s: float = 0


SLOW_DOWN = Failure(503, "SlowDown")
TOO_MANY_REQUESTS = Failure(429, "TooManyRequests")
LOST_RESPONSES = {"closed": Failure(is_applied=True), "500": Failure(500, "InternalError", is_applied=True)}


class S3Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, upstream_url):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream_address = urlsplit(upstream_url).netloc
        self.requests = []
        self.response_headers = {}
        self.restore_service()

    def restore_service(self):
        self.select_failure = lambda _: None
        self.failed_requests = []
        self.outage_started_at = None

    def fail_requests(self, pattern, failure, count=1, skipped_count=0):
        """Fail `count` requests whose line matches `pattern`, after letting `skipped_count` of them pass."""
        failures = iter([None] * skipped_count + [failure] * count)
        self.select_failure = lambda request: next(failures, None) if re.search(pattern, request.line) else None

    def schedule_outage(self, pattern, failure, duration_s):
        """Fail every request for `duration_s`, from the first one whose line matches `pattern`."""

        def select_failure(request):
            if self.outage_started_at is None and re.search(pattern, request.line):
                self.outage_started_at = time.monotonic()
            is_down = self.outage_started_at is not None and time.monotonic() - self.outage_started_at < duration_s
            return failure if is_down else None

        self.select_failure = select_failure

    def handle_error(self, request, client_address):
        """Clients drop connections when they time out or are killed."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_request(self):
        body = self._read_body()
        request = Request(f"{self.command} {self.path}", self.headers)
        self.server.requests.append(request)
        if not (failure := self.server.select_failure(request)):
            self._send(*self._forward(body))
            return
        self.server.failed_requests.append(request)
        if failure.is_applied:
            self._forward(body)
        time.sleep(failure.delay_s)
        if failure.status:
            content = f"<Error><Code>{failure.code}</Code><Message>{failure.code}</Message></Error>".encode()
            self._send(failure.status, {}, content)
        else:
            self.close_connection = True

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_request  # noqa: N815 - the names of http.server

    def log_message(self, *_):
        pass

    def _read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _forward(self, body):
        # The Host header is signed, so it is kept.
        headers = {name: value for name, value in self.headers.items() if name not in ("Expect", "Transfer-Encoding")}
        with closing(http.client.HTTPConnection(self.server.upstream_address, timeout=60)) as connection:
            with suppress(BrokenPipeError):  # The server may respond before it has read the body.
                connection.request(self.command, self.path, body or None, headers)
            response = connection.getresponse()
            return response.status, {name.lower(): value for name, value in response.getheaders()}, response.read()

    def _send(self, status, headers, content):
        if self.command != "HEAD" or "content-length" not in headers:
            headers["content-length"] = str(len(content))
        self.send_response_only(status)
        for name, value in (headers | self.server.response_headers).items():
            if name not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)


@contextmanager
def route_through_proxy(tls_context=None):
    """Put a proxy between this process, and its children, and the server at `AWS_ENDPOINT_URL`."""
    with S3Proxy(os.environ["AWS_ENDPOINT_URL"]) as proxy, pytest.MonkeyPatch.context() as patch:
        if tls_context:
            proxy.socket = tls_context.wrap_socket(proxy.socket, server_side=True)
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        patch.setenv("AWS_ENDPOINT_URL", f"{'https' if tls_context else 'http'}://127.0.0.1:{proxy.server_port}")
        StrictS3.clear_instance_cache()
        try:
            yield proxy
        finally:
            proxy.shutdown()
            StrictS3.clear_instance_cache()
