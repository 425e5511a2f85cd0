import pytest

from tasks.lake.layout import Lake
from tests.support.exports import build_huawei_export


@pytest.fixture
def lake(pipeline):
    """A lake with one recording, and its derived outputs."""
    pipeline.write_source_file("ann.txt", build_huawei_export())
    pipeline.run_nightly()
    return Lake.from_location(pipeline.lake)
