import json
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from data_contracts.devices.export_grouping import get_export_name, group_export_files
from data_contracts.devices.profiles import get_builtin_profiles, load_profile
from data_contracts.errors import RefusedError
from data_contracts.readers.tabular import blocks
from data_contracts.signals.recording import CHANNELS
from data_contracts.timing.unix_time import to_unix_ms
from tests.data_contracts.parsing import ROW_INDEX, parse_path
from tests.data_contracts.streams import assert_stream_matches, read_content, read_raw
from tests.support import text_formats as formats
from tests.support.device_exports import phyphox, write_files, zipped
from tests.support.exports import build_si_table
from tests.support.motion import START_MS

BERLIN = "Europe/Berlin"
METABASE_NAME = "Session 1_MetaWear_2026-03-02T09.00.00.000_C5013CAC38C1_{}"
# The builder, the profile, whether there is a gyroscope, and whether the export states its date.
CASES = {
    "actigraph": (formats.build_actigraph, "actigraph-csv", False, True),
    "actigraph without header": (partial(formats.build_actigraph, include_header=False), "actigraph-csv", False, True),
    "actigraph German": (
        partial(formats.build_actigraph, date_format="dd.MM.yyyy", date="02.03.2026", decimal_comma=True),
        "actigraph-csv", False, True,
    ),
    "actigraph timestamps": (
        partial(formats.build_actigraph, date_format="dd/MM/yyyy", date="01/03/2026", time_format="%d/%m/%Y %T%.3f"),
        "actigraph-csv", False, True,
    ),
    "actigraph imu": (
        partial(formats.build_actigraph, time_format="%FT%T%.6f0", has_gyro=True), "actigraph-csv", True, True
    ),
    "geneactiv": (formats.build_geneactiv, "geneactiv-csv", False, True),
    "ax3": (partial(formats.build_axivity, has_gyro=False), "axivity-csv", False, True),
    "ax6": (formats.build_axivity, "axivity-csv", True, True),
    "ax6 with header": (partial(formats.build_axivity, include_header=True), "axivity-csv", True, True),
    "android": (
        partial(formats.build_sensor_logger_phone, platform="android", has_total=True),
        "sensor-logger-android", True, True,
    ),
    "old android": (partial(formats.build_sensor_logger_phone, platform="android"), "sensor-logger-ios", True, True),
    "ios": (partial(formats.build_sensor_logger_phone, platform="ios"), "sensor-logger-ios", True, True),
    "ios standardized": (
        partial(formats.build_sensor_logger_phone, platform="ios", standardized=True), "sensor-logger-ios", True, True
    ),
    "witmotion": (partial(formats.build_witmotion_app, encoding="cp1252"), "witmotion", True, True),
    "witmotion colons": (
        partial(formats.build_witmotion_app, time_format="%Y-%-m-%-d %-H:%-M:%-S:%3f"), "witmotion", True, True
    ),
    "metabase": (partial(formats.build_metabase, name_template=f"{METABASE_NAME}_1.4.5.csv"), "metawear", True, True),
    "metabase short": (partial(formats.build_metabase, name_template=f"{METABASE_NAME}.csv"), "metawear", True, True),
    "metabase 5": (formats.build_metabase_5, "metabase-5", True, True),
    "polar": (formats.build_polar, "polar-sensor-logger", True, True),
    "xsens counter": (formats.build_xsens_mt, "xsens-mt", True, False),
    "xsens ticks": (partial(formats.build_xsens_mt, has_rate=False), "xsens-mt", True, False),
    "xsens dot": (formats.build_xsens_dot, "xsens-dot", True, True),
    "x-io": (formats.build_x_io, "x-io", True, False),
    "shimmer": (formats.build_shimmer, "shimmer", True, True),
    "shimmer formatted": (partial(formats.build_shimmer, is_formatted=True), "shimmer", True, True),
}  # fmt: skip


@pytest.fixture(scope="module")
def table():
    return build_si_table([("wave", 2)])


def write_profile(text):
    return [load_profile(write_files(".", {"custom.toml": text}))]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("packaging", ["directory", "zip"])
def test_format_is_recognized_and_converted(monkeypatch, table, case, packaging):
    monkeypatch.setattr(blocks, "ROWS_PER_BLOCK", 70)
    build_files, profile_name, has_gyro, is_dated = CASES[case]
    write_files("export", build_files(table))
    result = read_raw(zipped("a.zip", build_files(table)) if packaging == "zip" else "export", BERLIN)
    assert (result.profile.name, result.counts.unreadable) == (profile_name, 0)
    assert (not result.has_relative_time or result.start_ms is not None) == is_dated
    assert_stream_matches(result, table, has_gyro)


def test_empatica_is_timed_by_its_first_two_rows():
    table = build_si_table([("wave", 2)], rate_hz=50)
    write_files(".", formats.build_empatica(table))
    assert_stream_matches(read_raw("ann"), table, has_gyro=False)


def test_movesense_packets_are_read_with_their_timestamps(table):
    result = read_raw(write_files("2026-03-02T08-00-00Z", formats.build_movesense(table)))
    assert_stream_matches(result, table.with_columns(time_ms=START_MS + ROW_INDEX // 4 * 40))
    assert result.start_ms == START_MS


@pytest.mark.parametrize("case", ["actigraph", "ax6"])
def test_research_device_keeps_its_first_utc_offset(case):
    start_ms = to_unix_ms(datetime(2026, 3, 29, 0, 59, 59, tzinfo=UTC))  # Berlin skips the next local hour.
    table = build_si_table([("wave", 2)], start_ms)
    build_files = partial(formats.build_actigraph, time_format="%FT%T%.3f") if case == "actigraph" else CASES[case][0]
    assert_stream_matches(read_raw(write_files(".", build_files(table)), BERLIN), table, has_gyro=case == "ax6")


def test_geneactiv_offset_in_title_takes_precedence_over_zone(table):
    result = read_raw(write_files(".", formats.build_geneactiv(table, "GMT -05")), "Asia/Tokyo")
    assert result.sensors["acc"].time_ms[0] == START_MS + 6 * 3_600_000


def test_actigraph_timestamps_with_swapped_day_and_month_are_refused(table):
    with pytest.raises(RefusedError, match="another order"):
        read_raw(write_files(".", formats.build_actigraph(table, time_format="%d/%m/%Y %T%.3f")), BERLIN)


@pytest.mark.parametrize("case", ["actigraph", "geneactiv", "ax6", "xsens dot"])
def test_format_is_recognized_after_a_spreadsheet_saved_it(table, case):
    build_files, _, has_gyro, _ = CASES[case]
    rows = [line.split(",") for line in build_files(table)["ann.csv"].splitlines()]
    lines = (";".join(f'"{field}"' for field in fields) + ";;\r\n" for fields in [["Study 2"], *rows])
    assert_stream_matches(read_content("".join(lines).encode("utf-16"), zone=BERLIN), table, has_gyro)


def test_actigraph_idle_zeros_repeat_the_last_value(monkeypatch, table):
    monkeypatch.setattr(blocks, "ROWS_PER_BLOCK", 70)
    awake = table.with_columns(pl.when(~ROW_INDEX.is_between(50, 160)).then(name).alias(name) for name in CHANNELS)
    result = read_raw(write_files(".", formats.build_actigraph(awake.fill_null(0))), BERLIN)
    assert_stream_matches(result, awake.fill_null(strategy="forward"), has_gyro=False)


def test_second_device_is_refused_unless_profile_selects_one(table):
    left = formats.build_witmotion_app(table, device_name="left")["ann.txt"]
    right = formats.build_witmotion_app(table.with_columns(acc_x=0.0), device_name="right")["ann.txt"]
    with pytest.raises(RefusedError, match="2 devices: left, right"):
        read_content(left + right, zone=BERLIN)
    profiles = write_profile('extends = "witmotion"\ndevice_name = "left"')
    assert_stream_matches(read_content(left + right, zone=BERLIN, profiles=profiles), table)


@pytest.mark.parametrize(("name", "message"), [("Gravity", "gravity removed"), ("Metadata", "sign is unknown")])
def test_ios_export_is_refused_without_a_file_that_it_needs(table, name, message):
    contents = formats.build_sensor_logger_phone(table, "ios")
    del contents[f"ann/{name}.csv"]
    with pytest.raises(RefusedError, match=message):
        read_raw(write_files(".", contents))


def test_acceleration_is_nan_where_gravity_file_has_ended(table):
    contents = formats.build_sensor_logger_phone(table, "ios")
    contents["ann/Gravity.csv"] = "".join(contents["ann/Gravity.csv"].splitlines(keepends=True)[:101])
    values = read_raw(write_files(".", contents)).sensors["acc"].values
    assert np.isfinite(values[:, :100]).all()
    assert np.isnan(values[:, 111:]).all()


@pytest.mark.parametrize(
    ("path", "name"),
    [
        (f"{METABASE_NAME.format('Accelerometer')}_50.000Hz_1.4.5.csv", "MetaWear_C5013CAC38C1"),
        ("ann_MetaWear_2020-02-11T13.28.11.448_C5013CAC38C1_Gyroscope_1.4.5.csv", "ann_MetaWear_C5013CAC38C1"),
        ("ann Accelerometer 2026-03-02T09.00.00.csv", "ann"),
        ("Polar_H10_0A1B_20260302_090000_ACC.txt", "Polar_H10_0A1B"),
        ("ann/ACC.csv", "ann"),
        ("ACC_1.csv", "ACC_1"),
        ("ann_acc.csv", "ann_acc"),
    ],
)
def test_export_name_excludes_session_time(path, name):
    assert get_export_name(path, get_builtin_profiles()) == name


def test_sessions_of_one_device_are_paired_by_their_time():
    paths = [f"ann_2026030{day}_090000_{sensor}.txt" for day in (1, 2) for sensor in ("ACC", "GYRO")]
    assert [export.files for export in group_export_files(paths, get_builtin_profiles())] == [paths[:2], paths[2:]]


@pytest.mark.parametrize("suffix", ["_2", " 2", "(1)", " - Copy"])
def test_renamed_pair_is_one_export(table, suffix):
    contents = {name.replace(".csv", f"{suffix}.csv"): text for name, text in phyphox(table).items()}
    write_files(".", contents | {f"ann/{name}.csv": "1" for name in ("Humidity", "GNSS Status", "NMEA GGA")})
    assert_stream_matches(read_raw("ann"), table)


def test_two_file_profile_reads_one_table_with_both_sensors(table):
    contents = phyphox(table, "")
    acc, gyro = (pl.read_csv(contents[name].encode()) for name in ("Accelerometer.csv", "Gyroscope.csv"))
    assert_stream_matches(read_content(acc.hstack(gyro.drop("Time (s)")).write_csv()), table)


def test_zip_member_that_profile_names_is_selected(table):
    profiles = write_profile("""
        name = "custom"
        clock = { time = "unix_ns" }
        acc = { file = "^TotalAcceleration$", columns = ["x", "y", "z"], unit = "m/s2" }
        gyro = { file = "^Gyroscope$", columns = ["x", "y", "z"], unit = "rad/s" }
    """)
    path = zipped("a.zip", formats.build_sensor_logger_phone(table, "android", has_total=True))
    assert_stream_matches(read_raw(path, profiles=profiles), table)


def test_profile_reads_headerless_table_by_rate(table):
    profiles = write_profile("""
        name = "custom"
        rate_hz = 100
        headerless_columns = ["a", "b", "c", "d", "e", "f"]
        acc = { columns = ["a", "b", "c"], unit = "m/s2" }
        gyro = { columns = ["d", "e", "f"], unit = "rad/s" }
    """)
    text = "".join("".join(f"{value:12.5f}" for value in row) + "\n" for row in table.select(CHANNELS).iter_rows())
    assert_stream_matches(read_content(text, profiles=profiles), table)


def test_profile_reads_time_format_and_drops_gyroscope(table):
    profiles = write_profile('extends = "si"\nclock = { time = "%d.%m.%Y %H:%M:%S.%f" }\ngyro = false')
    text = table.select(*CHANNELS, time=formats.LOCAL_TIME.dt.strftime("%d.%m.%Y %T%.3f")).write_csv()
    assert_stream_matches(read_content(text, zone=BERLIN, profiles=profiles), table, has_gyro=False)


@pytest.mark.parametrize(
    ("build_content", "message", "has_advice"),
    [
        (lambda table: table.write_json(), "is JSON", False),
        (lambda _: json.dumps({"values": [0] * 500_000}), "is JSON", False),
        (lambda _: '{"Meas": {"Acc": [{"ArrayAcc": [', "not valid JSON", False),
        (lambda _: "<gpx></gpx>", "XML", False),
        (lambda _: "date,steps\n2026-03-01,900\n2026-03-02,800\n", "No row has three numbers", False),
        (lambda table: table.write_csv().replace("acc_", "FreeAcc_"), "gravity removed", False),
        (
            lambda table: formats.build_actigraph(table)["ann.csv"].replace("00:00:00", "00:01:00"),
            "counts per epoch",
            False,
        ),
        (lambda table: table.select(CHANNELS).write_csv(), "no sampling rate is stated", True),
        (
            lambda table: formats.format_table(
                table, formats.LOCAL_TIME.dt.strftime("%F %T%.3f"), *CHANNELS, include_header=False
            ),
            "has no header",
            True,
        ),
        (lambda _: "time,x,y,z\n1,2,3,4\n", "columns are 'time, x, y, z'", True),
    ],
)
def test_refusal_advises_a_profile_only_if_one_could_read_the_file(table, build_content, message, has_advice):
    with pytest.raises(RefusedError, match=message) as error:
        read_content(build_content(table), zone=BERLIN)
    assert ("hls-har inspect FILE --write-profile OUT.toml" in str(error.value)) == has_advice


@pytest.mark.parametrize(
    ("name", "rate_hz", "duration_s", "has_gyro"),
    [
        ("actigraph_imu_csv", 100, 23, True),
        ("axivity_ax6_csv", 99, 2, True),
        ("geneactiv_csv", 100, 99, False),
        ("empatica_e4", 32, 312, False),
        ("ngimu", 50, 10, True),
        ("x_imu3", 50, 10, True),
        ("xsens_mt", 50, 19, True),
    ],
)
def test_real_export_has_its_documented_rate_and_duration(
    reference_data_directory, name, rate_hz, duration_s, has_gyro
):
    path = reference_data_directory / "exports/text" / name
    metrics = parse_path(path, "UTC").measures
    assert (round(metrics.rate_hz), round((metrics.end_ms - metrics.start_ms) / 1000)) == (rate_hz, duration_s)
    assert ("gyro" in read_raw(path, "UTC").sensors) == has_gyro


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("x_imu", "no sampling rate is stated"),
        ("arduino_minimu9", "rate is stated"),
        ("xsens_dot_2021", "gravity removed"),
    ],
)
def test_real_export_is_refused_with_its_cause(reference_data_directory, name, message):
    with pytest.raises(RefusedError, match=message):
        read_raw(Path(reference_data_directory, "exports/text", name))
