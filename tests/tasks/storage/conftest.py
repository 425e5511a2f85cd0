import pytest

from tasks.storage.filesystem import parse_path
from tests.support.s3_proxy import route_through_proxy


@pytest.fixture
def proxy(s3):
    s3.mkdir("watches")
    with route_through_proxy() as proxy:
        yield proxy


@pytest.fixture
def bucket(proxy):
    """An empty bucket, which is reached through `proxy`."""
    return parse_path("s3://watches/prefix")
