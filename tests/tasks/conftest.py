from pathlib import Path

import pytest

from tests.support.exports import build_huawei_export
from tests.support.motion import DAY_MS, START_MS


@pytest.fixture
def populated_pipeline(pipeline):
    """A lake with two adjacent recordings of ann and one of bob. `long.toml` is a stricter policy."""
    pipeline.write_source_file("ann (1).txt", build_huawei_export())
    pipeline.write_source_file("ann (2).txt", build_huawei_export(start_ms=START_MS + 80_000, seed=1))
    pipeline.write_source_file("bob.txt", build_huawei_export(start_ms=START_MS + DAY_MS, seed=2))
    pipeline.run_nightly()
    Path("long.toml").write_text("min_duration_s = 24")
    return pipeline
