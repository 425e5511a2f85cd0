import gzip
from pathlib import Path

import pytest

from data_contracts.devices.profiles import get_builtin_profiles
from data_contracts.errors import RefusedError
from data_contracts.io.input_file import InputFile, open_zip_members
from data_contracts.readers.tabular import size_limits
from data_contracts.readers.tabular.blocks import find_table_header, iter_row_blocks
from data_contracts.readers.tabular.header_detection import select_sensors
from tests.data_contracts.parsing import parse_path
from tests.support.device_exports import write_files, zipped
from tests.support.exports import build_si_table

DURATION_S = 200


@pytest.fixture
def input_files():
    """Write one recording of `DURATION_S` in each file format. A text file spans several blocks."""
    table = build_si_table([("wave", DURATION_S)])
    text = table.write_csv().encode()
    write_files(".", {"a.csv": text, "a.csv.gz": gzip.compress(text, 1)})
    zipped("a.zip", {"a.csv": text})
    table.write_parquet("a.parquet")


def assert_first_block_is_rejected(file):
    header = select_sensors(find_table_header(file, get_builtin_profiles()))
    with pytest.raises(RefusedError, match=r"limit of .* days of samples"):
        next(iter_row_blocks(file, header, 100_000))


@pytest.mark.usefixtures("input_files")
@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.zip", "a.parquet"])
def test_reader_enforces_duration_limit(name, monkeypatch):
    monkeypatch.setattr(size_limits, "MAX_RECORDING_DAYS", (DURATION_S + 1) / 86_400)
    assert parse_path(name).measures.row_count == DURATION_S * 100
    monkeypatch.setattr(size_limits, "MAX_RECORDING_DAYS", 150 / 86_400)
    with pytest.raises(RefusedError, match=r"limit of .* days of samples"):
        parse_path(name)


@pytest.mark.usefixtures("input_files")
def test_duration_limit_is_detected_before_first_block_is_yielded(monkeypatch):
    # gzip is excluded: its decompressor reads too far ahead to extrapolate the size of such a small file.
    monkeypatch.setattr(size_limits, "MAX_RECORDING_DAYS", 150 / 86_400)
    assert_first_block_is_rejected(InputFile.from_path(Path("a.csv")))
    assert_first_block_is_rejected(InputFile.from_path(Path("a.parquet")))
    with open_zip_members(InputFile.from_path(Path("a.zip"))) as members:
        assert_first_block_is_rejected(members["a.csv"])


def test_reader_rejects_file_above_text_size_limit():
    with Path("a.csv").open("wb") as file:
        file.truncate(size_limits.MAX_TEXT_BYTES + 1)
    with pytest.raises(RefusedError, match="limit of 100 GB"):
        parse_path("a.csv")


@pytest.mark.usefixtures("input_files")
def test_line_count_of_large_file_is_estimated_from_probes(monkeypatch):
    monkeypatch.setattr(size_limits, "_PROBE_BYTES", 1000)
    file = InputFile.from_path(Path("a.csv"))
    size_limits.check_line_count(file, rows_per_line=1, max_row_count=DURATION_S * 103)
    with pytest.raises(RefusedError, match="days of samples"):
        size_limits.check_line_count(file, rows_per_line=1, max_row_count=DURATION_S * 97)
