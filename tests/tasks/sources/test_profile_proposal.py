from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.spatial.transform import Rotation

from data_contracts.devices.profiles import load_profile
from data_contracts.signals.recording import CHANNELS
from tasks.sources.profile_proposal import write_proposed_profile
from tests.data_contracts.streams import assert_stream_matches, read_raw
from tests.support.device_exports import ACC, GYRO, STANDARD_GRAVITY, TIME, scale_columns, write_files
from tests.support.motion import START_MS
from tests.support.text_formats import LOCAL_TIME, ROW_INDEX, acc_in_g, format_table, gyro_in_degrees

SI_COLUMNS = [*scale_columns("a{}", ACC), *scale_columns("g{}", GYRO)]


@pytest.fixture(scope="module")
def table():
    """Ten seconds of a sensor that turns about all axes."""
    time_s = np.arange(1001) / 100
    rotations = Rotation.from_rotvec(np.sin(np.outer(time_s, [1.1, 1.7, 2.3])))
    acc = rotations[:-1].inv().apply([0, 0, STANDARD_GRAVITY])
    gyro = (rotations[:-1].inv() * rotations[1:]).as_rotvec() * 100
    return pl.DataFrame(np.hstack([acc, gyro]), list(CHANNELS)).with_columns(time_ms=START_MS + 10 * ROW_INDEX)


def propose(contents):
    path = write_files("export", contents)
    return path, write_proposed_profile(str(path), "mine.toml")


def read_with_proposal(path):
    return read_raw(path, "Europe/Berlin", [load_profile(Path("mine.toml"))])


LAYOUTS = {
    "si": lambda table: format_table(table, TIME.alias("t"), *SI_COLUMNS),
    "g and degrees": lambda table: format_table(
        table,
        (TIME / 1000).alias("when"),
        *gyro_in_degrees("rot{}"),
        *acc_in_g("{}"),
        separator=";",
        decimal_comma=True,
    ),
    "uptime in ns": lambda table: format_table(table, (ROW_INDEX * 10**7 + 1_700 * 10**9).alias("Time"), *SI_COLUMNS),
    "mg": lambda table: format_table(
        table, TIME.alias("t"), *scale_columns("acc{}", ACC, 1000 / STANDARD_GRAVITY), *gyro_in_degrees("{} [dps]")
    ),
    "rad/s in names": lambda table: format_table(
        table, TIME.alias("t"), *scale_columns("a{}", ACC), *scale_columns("Gyroscope {} (rad/s)", GYRO)
    ),
    "d/s in names": lambda table: format_table(table, TIME.alias("t"), *acc_in_g("a{}"), *gyro_in_degrees("{} (d/s)")),
    "no header": lambda table: format_table(
        table, LOCAL_TIME.dt.strftime("%F %T%.3f"), *SI_COLUMNS, include_header=False
    ),
    "date format": lambda table: format_table(table, LOCAL_TIME.dt.strftime("%d.%m.%Y %T%.3f").alias("t"), *SI_COLUMNS),
    "time of day": lambda table: format_table(
        table, (LOCAL_TIME - pl.duration(hours=9, seconds=5)).dt.strftime("%T:%3f").alias("t"), *SI_COLUMNS
    ),
    "rate in title": lambda table: "Logger 2, 100 Hz\n" + format_table(table, ROW_INDEX.alias("n"), *SI_COLUMNS),
    "core motion": lambda table: format_table(
        table,
        TIME.alias("t"),
        *scale_columns("userAcceleration.{}", ACC, 0),
        *scale_columns("gravity.{}", ACC, -1 / STANDARD_GRAVITY),
        *scale_columns("rotationRate.{}", GYRO),
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_proposed_profile_reads_the_table(table, layout):
    path, report = propose({"ann.csv": LAYOUTS[layout](table)})
    assert report.is_usable
    assert "Could not tell" not in "".join(report.lines)
    assert_stream_matches(read_with_proposal(path), table)


def test_proposed_profile_pairs_two_files(table):
    contents = {
        "ann_gyro.csv": format_table(table, TIME.alias("t"), *gyro_in_degrees("{}")),
        "ann_accel.csv": format_table(table, TIME.alias("t"), *acc_in_g("{}")),
    }
    assert_stream_matches(read_with_proposal(propose(contents)[0]), table)


def test_gyroscope_counts_are_left_out_with_an_estimate(table):
    counts = [(column / 0.07).round() for column in gyro_in_degrees("g{}")]
    path, report = propose({"ann.csv": format_table(table, TIME.alias("t"), *acc_in_g("a{}"), *counts)})
    assert any(line.startswith("Could not tell") and "about 0.0" in line for line in report.lines)
    assert_stream_matches(read_with_proposal(path), table, has_gyro=False)


def test_gyroscope_unit_is_not_inferred_from_noise(table):
    noise = np.random.default_rng(0).normal([0, 0, STANDARD_GRAVITY, 0, 0, 0], 0.02, (len(table), 6))
    still_table = pl.DataFrame(noise, list(CHANNELS)).with_columns(table["time_ms"])
    _, report = propose({"ann.csv": LAYOUTS["si"](still_table)})
    assert "gyroscope's unit is unknown" in "".join(report.lines)


def test_profile_without_a_clock_is_usable_once_it_has_a_rate(table):
    path, report = propose({"ann.csv": format_table(table, ROW_INDEX.alias("time"), *SI_COLUMNS)})
    assert not report.is_usable
    assert "no sampling rate is stated" in "".join(report.lines)
    Path("mine.toml").write_text(Path("mine.toml").read_text().replace("# rate_hz = ?", "rate_hz = 100"))
    assert_stream_matches(read_with_proposal(path), table)


def test_order_of_day_and_month_is_not_guessed(table):
    time = LOCAL_TIME.dt.strftime("%d/%m/%Y %T%.3f").alias("t")
    _, report = propose({"ann.csv": format_table(table, time, *SI_COLUMNS)})
    assert not report.is_usable
    assert "order of day and month" in "".join(report.lines)


@pytest.mark.parametrize(
    ("build_content", "cause"),
    [
        (lambda table: format_table(table, TIME, *scale_columns("a{}", ACC, 0.01)), "gravity removed"),
        (lambda table: table.write_json(), "JSON"),
        (lambda _: "date,steps\n2026-03-01,900\n", "No row has three numbers"),
    ],
)
def test_no_profile_is_written_if_none_could_read_the_file(table, build_content, cause):
    _, report = propose({"ann.csv": build_content(table)})
    assert cause in report.lines[0]
    assert not Path("mine.toml").exists()


def test_inspect_writes_the_profile(table, cli):
    write_files(".", {"ann.csv": LAYOUTS["si"](table)})
    assert cli("inspect", "ann.csv", "--write-profile", "ann.csv").status == 2
    assert cli("inspect", "ann.csv", "--write-profile", "mine.toml").status == 0
    assert_stream_matches(read_with_proposal("ann.csv"), table)
