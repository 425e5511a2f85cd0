"""An `si` table in each app's export format, with units and signs that are defined independently of the profiles."""

import math
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

STANDARD_GRAVITY = 9.80665
DEGREES_PER_RADIAN = 180 / math.pi
ACC, GYRO = ([pl.col(f"{sensor}_{axis}").cast(pl.Float64) for axis in "xyz"] for sensor in ("acc", "gyro"))
TIME = pl.col("time_ms").cast(pl.Int64)


def scale_columns(template, columns, factor=1.0, axes="xyz"):
    return [(column * factor).alias(template.format(axis)) for axis, column in zip(axes, columns, strict=True)]


def write_files(directory, contents):
    """Write `contents`, which maps relative paths to text or bytes, and return the first file's path."""
    for name, content in contents.items():
        Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
        Path(directory, name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(directory, next(iter(contents)))


def zipped(path, contents, method=zipfile.ZIP_DEFLATED):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", method, compresslevel=1) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return Path(path)


def build_sensor_logger_files(table, standardized=False):
    factor = 1 if standardized else -1 / STANDARD_GRAVITY
    mean_acc = [column.rolling_mean(51, center=True, min_samples=1) for column in ACC]
    gravity = [STANDARD_GRAVITY * column / sum(axis**2 for axis in mean_acc).sqrt() for column in mean_acc]
    rows = table.select(
        (TIME * 1_000_000).alias("time"),
        ((TIME - TIME.first()) / 1000).alias("seconds_elapsed"),
        *scale_columns("rotationRate{}", GYRO, axes="XYZ"),
        *scale_columns("gravity{}", gravity, factor, "XYZ"),
        *scale_columns(
            "acceleration{}", [total - component for total, component in zip(ACC, gravity, strict=True)], factor, "XYZ"
        ),
    )
    phone_csv = "time,seconds_elapsed,z,y,x\n1,0,0,0,0\n"
    companions = {
        "Accelerometer.csv": phone_csv,
        "Gyroscope.csv": phone_csv,
        "Metadata.csv": "version\n3\n",
        "Annotation.csv": "",
    }
    return {"ann/WristMotion.csv": rows.write_csv()} | {f"ann/{name}": text for name, text in companions.items()}


def build_witmotion_files(table):
    columns = [
        *scale_columns("acc{}", ACC, 1 / STANDARD_GRAVITY, "XYZ"),
        *scale_columns("gyro{}", GYRO, DEGREES_PER_RADIAN, "XYZ"),
    ]
    return {"ann.csv": table.select(TIME.alias("timestamp_ms"), *columns, angleX=1.5, magX=90).write_csv()}


def build_metawear_files(table, gyro_table=None):
    def format_csv(rows, columns):
        local_time = pl.from_epoch(TIME + 3_600_000, "ms").alias("time (01:00)")
        return rows.select(TIME.alias("epoch (ms)"), local_time, (TIME * 0).alias("elapsed (s)"), *columns).write_csv()

    gyro_table = table if gyro_table is None else gyro_table
    return {
        "ann_Accelerometer_50.000Hz_1.4.4.csv": format_csv(
            table, scale_columns("{}-axis (g)", ACC, 1 / STANDARD_GRAVITY)
        ),
        "ann_Gyroscope_100.000Hz_1.4.4.csv": format_csv(
            gyro_table, scale_columns("{}-axis (deg/s)", GYRO, DEGREES_PER_RADIAN)
        ),
        "ann_Magnetometer_25.000Hz_1.4.4.csv": "epoch (ms),x-axis (T)\n1,0\n",
    }


def phyphox(table, directory="ann", log=True, **csv_options):
    """Build a phyphox export whose elapsed time is zero 50 ms after the first sample."""
    zero_ms = int(table["time_ms"][0]) + 50

    def format_csv(columns):
        rows = table.select(((TIME - zero_ms) / 1000).alias("Time (s)"), *columns)
        return (
            rows.write_csv(float_scientific=True, float_precision=9, **csv_options)
            .replace("e-", "E-")
            .replace("e0", "E0")
        )

    contents = {
        "Accelerometer.csv": format_csv(scale_columns("Acceleration {} (m/s^2)", ACC)),
        "Gyroscope.csv": format_csv(scale_columns("Gyroscope {} (rad/s)", GYRO)),
        "meta/device.csv": '"property","value"\n"version","1.1.16"\n',
    }
    if log:
        contents["meta/time.csv"] = format_time_log((0, zero_ms))
    return {f"{directory}/{name}".lstrip("/"): content for name, content in contents.items()}


def format_time_log(*starts):
    rows = (f'"START",{s:.9E},{ms / 1000:.3f},"{datetime.fromtimestamp(ms / 1000, UTC)}"\n' for s, ms in starts)
    return '"event","experiment time","system time","system time text"\n' + "".join(rows)


WRITERS = {
    "si": lambda table: {"ann.csv": table.write_csv()},
    "sensor-logger-watch": build_sensor_logger_files,
    "witmotion": build_witmotion_files,
    "metawear": build_metawear_files,
    "phyphox": phyphox,
}
