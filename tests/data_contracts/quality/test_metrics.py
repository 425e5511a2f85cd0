import numpy as np
import polars as pl
import pytest

from data_contracts.quality.metrics import REPAIR_METRICS
from data_contracts.signals.recording import CHANNELS
from tests.data_contracts.parsing import ROW_INDEX, WAVE_SCRIPT, parse_content
from tests.support.export_variants import EQUIVALENT_EXPORT_VARIANTS
from tests.support.exports import build_si_table
from tests.support.motion import START_MS


def count_repairs(table, variant):
    metrics = parse_content(EQUIVALENT_EXPORT_VARIANTS[variant](table)).measures
    return {name: count for name in REPAIR_METRICS if (count := getattr(metrics, name))}


@pytest.mark.parametrize(
    ("variant", "expected"),
    [
        ("clean", {}),
        ("duplicate block", {"duplicates_removed": 2997}),
        ("padding", {"rows_dropped": 3000}),
        ("malformed lines", {"rows_dropped": 2}),
        ("timestamp outliers", {"rows_dropped": 2, "wild_timestamps": 2}),
        ("out of order", {"rows_reordered": 10}),
        ("packets", {"rows_retimed": 5400}),
        ("repeated headers", {"headers_repeated": 5999}),
    ],
)
def test_metrics_count_repaired_rows(huawei_table, variant, expected):
    assert count_repairs(huawei_table, variant) == expected


def test_metrics_count_unwrapped_values(huawei_table):
    negative_count = np.count_nonzero(huawei_table.to_numpy() < 0)
    assert count_repairs(huawei_table, "unsigned") == {"counts_unwrapped": negative_count}


def test_quarter_hours_sum_recorded_and_motionless_seconds():
    table = build_si_table(WAVE_SCRIPT, START_MS - 20_000).with_columns(
        pl.when(ROW_INDEX < 5000).then(pl.col(CHANNELS)).otherwise(5.66).name.keep()
    )
    quarters = parse_content(table.write_csv()).measures.quarter_hours
    rows = [(quarter.start_ms - START_MS, quarter.recorded_s, quarter.motionless_s) for quarter in quarters]
    assert rows == [(-900_000, 20, 0), (0, 40, 10)]
