"""One corpus recording yields the same records in every device format and export variant."""

import numpy as np
import polars as pl
import pytest
from scipy.signal import resample_poly

from data_contracts.signals.recording import CHANNELS
from hls_models import load_bundle
from tasks.api import segment_file
from tests.support.device_exports import WRITERS, write_files
from tests.support.export_variants import EQUIVALENT_EXPORT_VARIANTS
from tests.support.exports import convert_to_huawei, format_tsv

ROW_INDEX = pl.int_range(pl.len())
TIME = pl.col("time_ms")


def draw_per_packet(seed):
    """Return a uniform value in [0, 1) that is constant within each packet of 10 rows."""
    return (ROW_INDEX // 10).hash(seed) % 1000 / 1000


def resample_table(source_table, rate_hz):
    samples = resample_poly(source_table.select(CHANNELS).to_numpy(), rate_hz, 20, padtype="line")
    time_ms = source_table["time_ms"][0] + np.arange(len(samples)) * 1000 // rate_hz
    return pl.DataFrame(samples, schema=CHANNELS, orient="row").insert_column(0, pl.Series("time_ms", time_ms))


def get_bounds_ms(records):
    return np.array([(record.start_ms, record.end_ms) for record in records])


@pytest.fixture(scope="module")
def source_table(reference_data_directory):
    """Read seven minutes at 20 Hz, with running and stairs."""
    return pl.read_parquet(reference_data_directory / "corpora/wisdm/dev/W1601.parquet")[22_400:30_800]


@pytest.fixture(scope="module")
def si_table(source_table):
    return resample_table(source_table, 100)


@pytest.fixture(scope="module")
def assert_same_records(si_table, tmp_path_factory):
    bundle = load_bundle()
    expected_records = segment_file(write_files(tmp_path_factory.mktemp("clean"), WRITERS["si"](si_table)), bundle)
    assert [record.activity for record in expected_records] == ["running", "stairs"]

    def compare_records(contents, tolerance_s, shift_ms=0, **options):
        records = segment_file(write_files(".", contents), bundle, **options)
        assert [record.activity for record in records] == ["running", "stairs"]
        assert np.abs(get_bounds_ms(records) - shift_ms - get_bounds_ms(expected_records)).max() <= 1000 * tolerance_s

    return compare_records


@pytest.mark.parametrize("profile_name", WRITERS)
def test_records_are_independent_of_device_format(si_table, assert_same_records, profile_name):
    assert_same_records(WRITERS[profile_name](si_table), tolerance_s=0.01)


@pytest.mark.parametrize("variant", EQUIVALENT_EXPORT_VARIANTS)
def test_records_are_independent_of_export_variant(si_table, assert_same_records, variant):
    assert_same_records({"ann.txt": EQUIVALENT_EXPORT_VARIANTS[variant](convert_to_huawei(si_table))}, tolerance_s=0.02)


@pytest.mark.parametrize("rate_hz", [97, 103])
def test_records_match_when_rate_differs_from_nominal(source_table, assert_same_records, rate_hz):
    table = convert_to_huawei(resample_table(source_table, rate_hz))
    assert_same_records({"ann.txt": format_tsv(table)}, tolerance_s=0.1)


def test_records_match_when_sensors_have_separate_clocks(si_table, assert_same_records):
    table = convert_to_huawei(si_table)
    table = table[:-37].with_columns(table[37:].select("^GYRO_.*$"))
    assert_same_records({"ann.txt": format_tsv(table)}, tolerance_s=1)


def test_records_match_when_local_time_crosses_midnight_and_dst(si_table, assert_same_records):
    shift_ms = 1_775_358_000_000 - si_table["time_ms"][15_000]  # In Chile, DST ends at midnight on 5 April 2026.
    time = pl.from_epoch(TIME + shift_ms, "ms").dt.replace_time_zone("UTC").dt.convert_time_zone("America/Santiago")
    text = si_table.select(time.dt.strftime("%F %T%.3f").alias("time"), *CHANNELS).write_csv()
    assert text.count("2026-04-04 23:00:00.000") == 1
    assert_same_records({"ann.csv": text}, tolerance_s=0.01, shift_ms=shift_ms, timezone="America/Santiago")


@pytest.mark.parametrize(
    ("is_received", "jitter_ms", "tolerance_s"),
    [
        pytest.param(ROW_INDEX >= 0, 40, 1, id="jitter"),
        pytest.param(draw_per_packet(0) >= 0.2, 0, 5, id="20% packet loss"),
        pytest.param(draw_per_packet(1) >= 0.2, 30, 5, id="jitter and packet loss"),
        pytest.param(ROW_INDEX % 1000 < 800, 0, 5, id="2 s lost in every 10 s"),
    ],
)
def test_records_tolerate_jitter_and_packet_loss(si_table, assert_same_records, is_received, jitter_ms, tolerance_s):
    timestamps = TIME.first() + ROW_INDEX // 10 * 100 + ((draw_per_packet(2) - 0.5) * jitter_ms).cast(int)
    table = convert_to_huawei(si_table.with_columns(time_ms=timestamps).filter(is_received))
    assert_same_records({"ann.txt": format_tsv(table)}, tolerance_s)
