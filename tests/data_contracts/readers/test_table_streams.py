from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from data_contracts.errors import RefusedError
from data_contracts.readers.tabular import blocks
from data_contracts.signals.recording import CHANNELS
from data_contracts.timing.unix_time import to_unix_ms
from tests.data_contracts.parsing import ROW_INDEX, format_iso_csv
from tests.data_contracts.streams import assert_stream_matches, read_content, read_raw
from tests.support.device_exports import phyphox, write_files, zipped
from tests.support.export_variants import EQUIVALENT_EXPORT_VARIANTS

ACC_COLUMNS = CHANNELS[:3]
GYRO_COLUMNS = CHANNELS[3:]


@pytest.mark.parametrize("variant", ["CRLF", "UTF-16", "titles", "empty rows", "repeated headers", "malformed lines"])
def test_stream_is_independent_of_block_bytes(huawei_table, variant):
    content = EQUIVALENT_EXPORT_VARIANTS[variant](huawei_table[:60])
    expected = read_content(content)
    actual = read_content(content, block_bytes=37)
    assert actual.counts == expected.counts
    for name, sensor in expected.sensors.items():
        np.testing.assert_array_equal(actual.sensors[name].time_ms, sensor.time_ms)
        np.testing.assert_array_equal(actual.sensors[name].values, sensor.values)


@pytest.mark.parametrize("seconds_before_dst_end", [3630, 30, -3570])
@pytest.mark.parametrize("rows_per_block", [700, 3000])
def test_dst_fold_is_resolved_across_blocks(monkeypatch, seconds_before_dst_end, rows_per_block):
    monkeypatch.setattr(blocks, "ROWS_PER_BLOCK", rows_per_block)
    start_ms = to_unix_ms(datetime(2026, 10, 25, 1, tzinfo=UTC)) - seconds_before_dst_end * 1000
    result = read_content(format_iso_csv("Europe/Berlin", "%F %T%.3f", start_ms), zone="Europe/Berlin")
    np.testing.assert_array_equal(result.sensors["acc"].time_ms, start_ms + 10 * np.arange(6000))


def test_gyro_clock_that_starts_in_a_later_block_is_used(monkeypatch, huawei_table):
    monkeypatch.setattr(blocks, "ROWS_PER_BLOCK", 1000)
    table = huawei_table.with_columns(GYRO_TIME=pl.when(ROW_INDEX >= 1500).then("GYRO_TIME").otherwise(0))
    result = read_content(table.write_csv())
    np.testing.assert_array_equal(result.sensors["gyro"].time_ms, table["GYRO_TIME"][1500:])


@pytest.mark.parametrize(
    "remove_gyro",
    [
        lambda table: table.drop(GYRO_COLUMNS),
        lambda table: table.with_columns(**dict.fromkeys(GYRO_COLUMNS)),
        lambda table: table.with_columns(**dict.fromkeys(GYRO_COLUMNS, np.nan)),
        lambda table: table.rename({name: name.replace("gyro", "mag") for name in GYRO_COLUMNS}),
    ],
    ids=["absent", "empty", "NaN", "magnetometer"],
)
def test_table_without_gyroscope_yields_only_acceleration(short_si_table, remove_gyro):
    assert_stream_matches(read_content(remove_gyro(short_si_table).write_csv()), short_si_table, has_gyro=False)


@pytest.mark.parametrize("prefix", ["gyr_", "g", "w", "rotation_rate_"])
def test_unknown_gyroscope_columns_are_refused(short_si_table, prefix):
    with pytest.raises(RefusedError, match=f"{prefix}x, {prefix}y, {prefix}z may be a gyroscope"):
        read_content(short_si_table.write_csv().replace("gyro_", prefix))


@pytest.mark.parametrize("null_value", ["", "NaN"])
def test_event_log_yields_only_each_sensors_rows(short_si_table, null_value):
    events = [short_si_table.select("time_ms", *columns) for columns in (ACC_COLUMNS, GYRO_COLUMNS, [])]
    table = pl.concat(events, how="diagonal").sort("time_ms", maintain_order=True)
    assert_stream_matches(read_content(table.write_csv(null_value=null_value)), short_si_table)


@pytest.mark.parametrize("null_value", ["", "NaN"])
def test_rows_without_numbers_are_yielded_as_nan(short_si_table, null_value):
    is_dropout = ROW_INDEX.is_between(100, 599)
    table = short_si_table.with_columns(pl.when(~is_dropout).then(name).alias(name) for name in CHANNELS)
    assert_stream_matches(read_content(table.write_csv(null_value=null_value)), table)


@pytest.mark.parametrize("packaging", ["directory", "zip"])
def test_accelerometer_file_of_complete_export_is_read_with_warning(short_si_table, packaging, caplog):
    contents = phyphox(short_si_table)
    del contents["ann/Gyroscope.csv"]
    path = zipped("ann.zip", contents) if packaging == "zip" else write_files(".", contents)
    assert_stream_matches(read_raw(path), short_si_table, has_gyro=False)
    assert "Accelerometer.csv has no gyroscope file" in caplog.text


def test_accelerometer_file_is_refused_beside_unpaired_gyroscope_file(short_si_table):
    contents = {name.replace("Gyroscope", "old Gyroscope"): text for name, text in phyphox(short_si_table).items()}
    with pytest.raises(RefusedError, match="partner file is missing"):
        read_raw(write_files(".", contents))
