import numpy as np
import pytest

from data_contracts.signals.recording import Recording
from hls_models import Series
from hls_models.core.paging import SeriesBlock
from tasks.lake.array_store import (
    SampleReader,
    SeriesReader,
    iter_recording_blocks,
    open_recording_writer,
    write_series,
)
from tasks.storage.filesystem import parse_path

VALUES = np.random.default_rng(0).normal(size=(100, 6)).astype(np.float32)


@pytest.fixture(params=["disk", "s3"])
def path(request, tmp_path):
    if request.param == "disk":
        return tmp_path / "array.parquet"
    request.getfixturevalue("s3").mkdir("bucket")
    return parse_path("s3://bucket/array.parquet")


def write_recording(path, blocks):
    with open_recording_writer(path) as append_block:
        for block in blocks:
            append_block(block)


def test_samples_without_a_gyroscope_are_read_by_block_and_by_interval(path):
    time_ms = 10 * np.arange(100)
    write_recording(path, map(Recording, np.split(time_ms, [30, 31]), np.split(VALUES[:, :3], [30, 31]), strict=True))
    assert [block.samples.shape for block in iter_recording_blocks(path)] == [(30, 3), (1, 3), (69, 3)]
    reader = SampleReader()
    for start, end in [(20, 50), (25, 60), (40, 45), (0, 5)]:
        part = reader.read_interval(path, (10 * start, 10 * end))
        np.testing.assert_array_equal(part.time_ms, time_ms[start:end])
        np.testing.assert_array_equal(part.samples, VALUES[start:end, :3])


def test_cached_short_series_equals_its_file(tmp_path):
    values = VALUES.astype(np.float64) / 3
    blocks = [SeriesBlock(Series(values[:10], 0, 1000), True), SeriesBlock(Series(values[10:], 50_000, 1000), True)]
    write_series(tmp_path / "written.parquet", [blocks])
    (tmp_path / "written.parquet").copy(tmp_path / "copy.parquet")
    values[:] = 0
    cached, stored = (SeriesReader().open_series(tmp_path / name) for name in ("written.parquet", "copy.parquet"))
    cached[1].values[:][:] = 0
    assert [(s.start_ms, len(s)) for s in cached] == [(s.start_ms, len(s)) for s in stored] == [(0, 10), (50_000, 90)]
    np.testing.assert_array_equal(cached[1].values[5:70], stored[1].values[5:70], strict=True)


def test_series_are_read_across_row_groups(path):
    def build_block(start, end, *, starts_stretch):
        return SeriesBlock(Series(VALUES[start:end], 1000 * start, 1000), starts_stretch)

    batches = [
        [build_block(0, 10, starts_stretch=True), build_block(10, 40, starts_stretch=True)],
        [build_block(40, 40, starts_stretch=False)],
        [build_block(40, 100, starts_stretch=False), build_block(100, 100, starts_stretch=True)],
    ]
    write_series(path, batches)
    stretches = SeriesReader().open_series(path)
    assert [(stretch.start_ms, len(stretch)) for stretch in stretches] == [(0, 10), (10_000, 90), (100_000, 0)]
    for start, end in [(0, 90), (29, 31), (30, 35), (5, 30)]:
        np.testing.assert_array_equal(stretches[1].values[start:end], VALUES[10 + start : 10 + end])


def test_error_after_the_first_block_leaves_no_file(path):
    def iter_blocks():
        yield Recording(10 * np.arange(100), VALUES)
        raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        write_recording(path, iter_blocks())
    assert not list(path.parent.iterdir())
