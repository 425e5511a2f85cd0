import gzip
import zipfile

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_contracts.devices.profiles import get_builtin_profiles
from data_contracts.errors import RefusedError
from data_contracts.readers.export_reader import find_single_export
from tests.data_contracts.parsing import assert_matches_table, find_violation, parse_path
from tests.support.device_exports import (
    WRITERS,
    build_metawear_files,
    build_sensor_logger_files,
    format_time_log,
    phyphox,
    write_files,
    zipped,
)
from tests.support.exports import build_si_table

ACC_FILE = "Accelerometer.csv"
GYRO_FILE = "Gyroscope.csv"


def write_export(contents, packaging):
    return zipped("a.zip", contents) if packaging == "zip" else write_files("export", contents).parent


@pytest.mark.parametrize("profile_name", WRITERS)
@pytest.mark.parametrize("packaging", ["directory", "gzip", "zip"])
def test_reader_detects_profile_and_converts_to_si(short_si_table, profile_name, packaging):
    contents = WRITERS[profile_name](short_si_table)
    if packaging == "gzip":
        contents = {f"{name}.gz": gzip.compress(text.encode(), 1) for name, text in contents.items()}
    unrelated_files = {"__MACOSX/._ann.csv": "\0", "README.txt": "Hello"}
    path = zipped("a.ZIP", contents | unrelated_files) if packaging == "zip" else write_files(".", contents)
    parsed = parse_path(path)
    assert parsed.profile.name == profile_name
    assert_matches_table(parsed, short_si_table)


def test_sensor_logger_standardized_units_are_detected(short_si_table):
    path = write_files(".", build_sensor_logger_files(short_si_table, standardized=True))
    assert_matches_table(parse_path(path), short_si_table)


def test_real_apple_watch_export_converts_to_si_units_and_signs(reference_data_directory):
    path = reference_data_directory / "exports/WristMotion.csv"
    parsed = parse_path(path)
    recording = parsed.resample()
    raw_table = pl.read_csv(path)
    assert (parsed.profile.name, find_violation(parsed)) == ("sensor-logger-watch", None)
    # The watch starts face up, so `acc_z` starts near +1 g.
    assert raw_table["gravityZ"][0] < -0.8
    assert recording.samples[0, 2] == pytest.approx(8.42, abs=0.02)
    # In the device frame, d(gravity)/dt = -cross(gyro, gravity). This holds only in rad/s and with the correct sign.
    gravity = raw_table.select("^gravity.$").to_numpy()
    time_s = raw_table["time"].to_numpy() / 1e9
    gyro = np.stack([np.interp(time_s, recording.time_ms / 1000, axis) for axis in recording.samples[:, 3:].T], axis=1)
    expected = -np.cross(gyro, gravity)
    actual = np.gradient(gravity, time_s, axis=0)
    assert np.sum(expected * actual) / np.sum(expected**2) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("file_index", [0, 1], ids=["accelerometer", "gyroscope"])
def test_metawear_pair_with_two_rates_is_read_from_either_file(short_si_table, file_index):
    contents = build_metawear_files(build_si_table([("wave", 20.02)], rate_hz=50), short_si_table)
    write_files(".", contents)
    assert_matches_table(parse_path(list(contents)[file_index]), short_si_table, atol=0.03, edge_rows=50)


def test_phyphox_export_accepts_decimal_commas(short_si_table):
    contents = phyphox(short_si_table, separator=";", decimal_comma=True)
    assert_matches_table(parse_path(write_files(".", contents).parent), short_si_table)


@pytest.mark.parametrize("packaging", ["directory", "zip"])
@pytest.mark.parametrize(
    ("modify_files", "message"),
    [
        (lambda files: {GYRO_FILE: files[GYRO_FILE]}, "partner file is missing"),
        (lambda files: files | {GYRO_FILE: files[ACC_FILE]}, "Gyroscope.csv: Channels: missing column Gyroscope x"),
        (
            lambda files: files | {"meta/time.csv": format_time_log((0, 0)).replace("0.000,", "text,")},
            "cannot read time.csv",
        ),
        (lambda _: {"a.csv": "My watch\nt;ax;ay;az\n1;2;3;4\n"}, "columns are 't, ax, ay, az'.*needs a --profile"),
    ],
)
def test_reader_reports_cause_when_export_is_incomplete(short_si_table, packaging, modify_files, message):
    with pytest.raises(RefusedError, match=message):
        parse_path(write_export(modify_files(phyphox(short_si_table, "")), packaging))


def test_reader_rejects_export_when_partner_is_empty(short_si_table):
    with pytest.raises(RefusedError, match=r"Gyroscope\.csv: The file is empty"):
        parse_path(write_export(phyphox(short_si_table, "") | {GYRO_FILE: ""}, "directory"))


@pytest.mark.parametrize(
    ("packaging", "message"),
    [("directory", "The directory contains 2 exports"), ("zip", "The zip contains 2 exports, including a.csv and b")],
)
def test_reader_rejects_multiple_exports(short_si_table, packaging, message):
    with pytest.raises(RefusedError, match=message):
        parse_path(write_export(dict.fromkeys(["a.csv", "b.csv"], short_si_table.write_csv()), packaging))


@settings(max_examples=120)
@given(st.sampled_from([*WRITERS]), st.sampled_from([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, None]), st.data())
def test_corrupt_export_is_rejected_or_yields_finite_samples(tmp_path_factory, si_table, profile_name, method, data):
    directory = tmp_path_factory.mktemp("corrupt")
    contents = WRITERS[profile_name](si_table[:130])
    path = write_files(directory, contents) if method is None else zipped(directory / "a.zip", contents, method)
    target_path = data.draw(st.sampled_from(find_single_export(path, get_builtin_profiles()).files))
    content = bytearray(target_path.read_bytes())
    # Headers are at the start of a file, and a zip's central directory is at the end.
    offsets = st.integers(0, 150) | st.integers(-300, -1) | st.integers(0, len(content))
    for offset, replacement in data.draw(st.lists(st.tuples(offsets, st.binary(max_size=3)), min_size=1, max_size=3)):
        content[offset : offset + 1] = replacement
    target_path.write_bytes(content)
    try:
        parsed = parse_path(path)
    except RefusedError:
        return
    assert find_violation(parsed, min_stretch_s=1) or np.isfinite(parsed.resample().samples).all()
