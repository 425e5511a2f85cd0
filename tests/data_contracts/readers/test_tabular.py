import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_contracts.errors import RefusedError
from tests.data_contracts.parsing import assert_matches_table, find_violation, parse_content
from tests.support.export_variants import EQUIVALENT_EXPORT_VARIANTS
from tests.support.exports import format_tsv

INVALID_CONTENT_BUILDERS = {
    "is empty": lambda _: b"",
    "binary": lambda _: np.random.default_rng(0).bytes(9000),
    "header but no samples": lambda table: format_tsv(table.clear()),
    "date, steps": lambda _: "date,steps\n2026-03-01,900\n",
    "Gyr_X, Gyr_Y, Gyr_Z may be a gyroscope": lambda table: (
        format_tsv(table).replace("\tGYRO_", "\tGyr_").replace("Gyr_TIME", "GYRO_TIME")
    ),
    "missing column ACC_Y": lambda table: format_tsv(table.drop("ACC_Y")),
    "no number in column GYRO_Y": lambda table: format_tsv(table.with_columns(GYRO_Y=None)),
    "more than one column": lambda table: format_tsv(table).replace("PPG1", "acc_x"),
    "another order": lambda table: format_tsv(table) + EQUIVALENT_EXPORT_VARIANTS["column order"](table),
    "limit of 1 MB": lambda table: format_tsv(table) + "1" * 2_000_000,
}
INSERTIONS = st.binary(max_size=4) | st.sampled_from([b'"', b"\t", b"\n", b"e9", b"-", b"inf"])


@pytest.mark.parametrize("variant", EQUIVALENT_EXPORT_VARIANTS)
def test_samples_are_independent_of_export_variant(huawei_table, si_table, variant):
    assert_matches_table(parse_content(EQUIVALENT_EXPORT_VARIANTS[variant](huawei_table)), si_table, atol=0.0013)


@pytest.mark.parametrize("csv_options", [{}, {"separator": ";", "decimal_comma": True}], ids=["point", "comma"])
def test_reader_accepts_either_decimal_separator(si_table, csv_options):
    assert_matches_table(parse_content(si_table.write_csv(**csv_options)), si_table, atol=1e-5)


@pytest.mark.parametrize("message", INVALID_CONTENT_BUILDERS)
def test_reader_reports_cause_when_text_is_invalid(huawei_table, message):
    with pytest.raises(RefusedError, match=message):
        parse_content(INVALID_CONTENT_BUILDERS[message](huawei_table))


def test_reader_rejects_text_with_parquet_suffix(huawei_table):
    with pytest.raises(RefusedError, match="not valid Parquet"):
        parse_content(format_tsv(huawei_table), "a.parquet")


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(0, 9000), st.integers(0, 9000), INSERTIONS), max_size=4), st.booleans())
def test_corrupt_text_is_rejected_or_yields_finite_samples(si_table, huawei_table, edits, is_si):
    content = (si_table[:150].write_csv() if is_si else format_tsv(huawei_table[:150])).encode()
    for offset, length, insertion in edits:
        content = content[:offset] + insertion + content[offset + (length if length % 2 else 0) :]
    try:
        parsed = parse_content(content)
    except RefusedError:
        return
    assert find_violation(parsed, min_stretch_s=1) or np.isfinite(parsed.resample().samples).all()
