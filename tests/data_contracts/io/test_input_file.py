import gzip

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_contracts.errors import RefusedError
from data_contracts.io import input_file
from tests.data_contracts.parsing import assert_matches_table, parse_content
from tests.support.export_variants import EQUIVALENT_EXPORT_VARIANTS
from tests.support.exports import format_tsv


@pytest.mark.parametrize(("name", "codec"), [("a.csv.gz", "gzip"), ("a.CSV.ZST", "zstd")])
def test_input_file_is_decompressed_by_suffix(si_table, name, codec):
    content = pa.compress(si_table.write_csv().encode(), codec, asbytes=True)
    assert_matches_table(parse_content(content, name), si_table, atol=1e-5)


def test_input_file_is_rejected_when_gzip_is_truncated(huawei_table):
    with pytest.raises(RefusedError, match="not valid gzip"):
        parse_content(gzip.compress(format_tsv(huawei_table).encode())[:9000], "a.txt.gz")


@settings(max_examples=8)
@given(st.integers(2000, 100_000))
def test_samples_are_independent_of_block_bytes(huawei_table, block_bytes):
    expected = parse_content(format_tsv(huawei_table)).resample().samples
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(input_file, "BLOCK_BYTES", block_bytes)
        recording = parse_content(EQUIVALENT_EXPORT_VARIANTS["CRLF"](huawei_table)).resample()
    np.testing.assert_array_equal(recording.samples, expected)
